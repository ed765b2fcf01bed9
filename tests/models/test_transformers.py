import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nu as tn
from tinygrad_nu import models, nn
from tinygrad_nu.models import MiniTransformer, Tokenizer, WindowTransformer, text_to_windows

GPT = {"learned_positions": True, "activation": "gelu_tanh", "final_norm": True, "tied_head": True}


@pytest.mark.parametrize("options", [{}, GPT], ids=["plain", "gpt"])
def test_a_later_token_never_changes_earlier_logits(rng, options):
    model, tokens = MiniTransformer(11, **options), rng.integers(11, size=(2, 32))
    logits = model(tokens).numpy()
    for position in range(32):
        changed = tokens.copy()
        changed[:, position] = (changed[:, position] + 1) % 11
        after = model(changed).numpy()
        assert_array_equal(after[:, :position], logits[:, :position])
        assert (after[:, position:] != logits[:, position:]).any(-1).all()


def test_no_gradient_reaches_a_later_token(rng):
    x = tn.Value(rng.standard_normal((6, 64)), requires_grad=True)
    MiniTransformer(11).from_embeddings(x)[3, 0].backward()
    assert x.grad.numpy().any(1).tolist() == [True] * 4 + [False] * 2


def test_any_leading_axes_are_batches(rng):
    model, tokens = MiniTransformer(11), rng.integers(11, size=(2, 3, 5))
    logits = model(tokens)
    assert (logits.shape, logits.dtype) == ((2, 3, 5, 11), np.float32)
    assert_allclose(model(tokens[1, 2].tolist()).numpy(), logits.numpy()[1, 2], atol=1e-5)


def test_train_step_is_one_sgd_step_on_the_mean_loss_per_token(rng):
    model, text = MiniTransformer(11, lr=0.3, dtype=float), rng.integers(11, size=(2, 6))
    x, y = text[:, :-1], text[:, 1:]
    weights = np.exp(model(x).numpy())
    expected = -np.log(np.take_along_axis(weights, y[..., None], -1)[..., 0] / weights.sum(-1)).mean()
    before, slopes = model.state_dict(), tn.gradients(model.loss(x, y), model.parameters())
    assert model.train_step(x, y) == pytest.approx(expected)
    for (name, after), slope in zip(model.state_dict().items(), slopes):
        assert_allclose(after, before[name] - 0.3 * slope.numpy(), atol=1e-12)


def test_gpt2_initial_weights():
    tn.seed(0)
    weights = MiniTransformer(50, layers=2, init_std=0.02, **GPT).state_dict()
    assert weights["embedding.weight"].std() == pytest.approx(0.02, rel=0.05)
    assert weights["blocks.1.feed_forward.down.weight"].std() == pytest.approx(0.01, rel=0.05)
    assert not weights["blocks.0.attention.query.bias"].any()
    assert (weights["norm.weight"] == 1).all()
    assert "head.weight" not in weights


@pytest.mark.parametrize(
    ("mistake", "kind", "message"),
    [
        (lambda: MiniTransformer(5, d_model=10, heads=4), ValueError, "d_model=10 must divide by heads=4"),
        (lambda: MiniTransformer(5, layers=0), ValueError, "layers must be"),
        (lambda: MiniTransformer(3)([0, 3]), IndexError, r"3.*\[0, 3\)"),
        (lambda: MiniTransformer(3)([0, -1]), IndexError, r"-1.*\[0, 3\)"),
        (lambda: MiniTransformer(3).train_step([0, 1], [1, 3]), IndexError, r"3.*\[0, 3\)"),
        (lambda: MiniTransformer(3, seq_len=2)([0, 1, 2]), ValueError, "seq_len=2"),
        (lambda: MiniTransformer(3)([]), ValueError, "T from 1"),
        (lambda: WindowTransformer(5, 4)([1, 2]), ValueError, "pad short windows"),
        (lambda: WindowTransformer(5, pad_id=5), ValueError, "pad_id=5 is outside"),
        (lambda: WindowTransformer(5).fit([], []), ValueError, "no windows"),
        (lambda: text_to_windows("ab", Tokenizer.fit("ab"), 2), ValueError, "lines=True"),
    ],
)
def test_mistakes_are_named(mistake, kind, message):
    with pytest.raises(kind, match=message):
        mistake()


def test_windows_stay_within_their_line():
    text = "abc\r\n\nb"
    x, y = text_to_windows(text, Tokenizer.fit(text, lines=True), 2)  # <PAD> <END> a b c
    assert x.tolist() == [[0, 0], [0, 2], [2, 3], [3, 4], [0, 0], [0, 3]]
    assert y.tolist() == [2, 3, 4, 1, 3, 1]


def test_attention_does_not_see_padding():
    model = WindowTransformer(6, 4, 8, 2)
    model.head.weight.data = model.head.weight.numpy() * (np.arange(32) >= 16)  # reads the last two places
    before = model([0, 0, 3, 4]).numpy()
    model.embedding.weight.data = model.embedding.weight.numpy() + np.outer(np.arange(6) == 0, np.arange(8))
    assert_array_equal(model([0, 0, 3, 4]).numpy(), before)


def test_the_window_model_can_be_assembled_from_layers(rng):
    model = WindowTransformer(9, 4, 16, 8, pad_id=None, end_id=None)
    stack = nn.Sequential(
        nn.Embedding(9, 16),
        nn.PositionalEmbedding(4, 16, learned=True),
        nn.TransformerBlock(16, 8, 64),
        nn.Flatten(),
        nn.Linear(4 * 16, 9),
    )
    stack.load_state_dict(dict(zip(stack.state_dict(), model.state_dict().values(), strict=True)))
    x = rng.integers(9, size=(3, 4))
    assert_array_equal(stack(x).numpy(), model(x).numpy())
    assert models.generate(stack, x[0], 9, seq_len=4, rng=1) == model.generate(x[0], 9, rng=1)


def test_the_window_model_learns_lines_and_stops_at_their_ends():
    tn.seed(0)
    text = "আমি ভাত খাই\nতুমি বই পড়ো না\n"
    tokenizer = Tokenizer.fit(text, "word", lines=True)
    model = WindowTransformer(tokenizer.vocab_size, 3, 16, 2, lr=0.01)
    losses = model.fit(*text_to_windows(text, tokenizer, 3), epochs=60)
    assert losses[0] == pytest.approx(np.log(tokenizer.vocab_size), abs=0.3)
    assert losses[-1] == pytest.approx(2 * np.log(2) / 9, abs=0.02)  # only the 2 first words are in doubt

    def continuation(prompt):
        return tokenizer.decode(model.generate(tokenizer.encode(prompt), 20, temperature=0))

    assert continuation("তুমি") == continuation("আমি ভাত\nতুমি") == "বই পড়ো না"
    assert continuation("") in text.splitlines()


def test_a_long_window_and_a_large_vocabulary(rng):
    model, x = WindowTransformer(12_000, 120, 2, 1), rng.integers(12_000, size=(2, 120))
    first = model.train_step(x, [11_999, 7])
    assert model.train_step(x, [11_999, 7]) < first
