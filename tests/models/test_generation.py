import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tinygrad_nu import models
from tinygrad_nu.models import MiniTransformer, Tokenizer, WindowTransformer
from tinygrad_nu.models.decoding import Decoder
from tinygrad_nu.models.sampling import Sampler


def bigram(probabilities):
    """A model whose next token depends on the last one alone, by this table."""
    with np.errstate(divide="ignore"):
        logits = np.log(probabilities)
    return lambda ids: logits[ids]


def small(seed, vocab_size=7, seq_len=3, **options):
    tn.seed(seed)
    return MiniTransformer(vocab_size, seq_len, 8, 2, 8, layers=2, init_std=0.6, dtype=float, **options)


def test_temperature_zero_is_greedy():
    assert models.generate(lambda ids: [[1.0, 3.0, 2.0]], [0], 2, temperature=0) == [1, 1]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"top_p": 0.7}, [2 / 3, 1 / 3, 0]),
        ({"top_p": 0.9}, [2 / 3, 1 / 3, 0]),
        ({"top_p": 1e-9}, [1, 0, 0]),
        ({"top_p": 1}, [0.6, 0.3, 0.1]),
        ({"top_k": 9}, [0.6, 0.3, 0.1]),
        ({"top_k": 2}, [2 / 3, 1 / 3, 0]),
        ({"top_k": 2, "top_p": 0.65}, [1, 0, 0]),
        ({"temperature": 0.5}, [36 / 46, 9 / 46, 1 / 46]),
        ({"temperature": 1e-320}, [1, 0, 0]),
        ({"banned": 0}, [0, 0.75, 0.25]),
    ],
)
def test_the_distribution(options, expected):
    assert_allclose(Sampler(**options).probabilities(np.log([0.6, 0.3, 0.1])), expected)


def test_the_repetition_penalty_lowers_logits_of_either_sign_once():
    weights = np.exp([1.0, -2.0, 1.0])
    found = Sampler(repetition_penalty=2).probabilities([2.0, -1.0, 1.0], [0, 1, 1])
    assert_allclose(found, weights / weights.sum())


def test_samples_follow_the_distribution(rng):
    ids = models.generate(bigram([[0.6, 0.3, 0.1]] * 3), [0], 1500, temperature=2, rng=rng, seq_len=1)
    roots = np.sqrt([0.6, 0.3, 0.1])
    assert_allclose(np.bincount(ids) / 1500, roots / roots.sum(), atol=0.04)


def test_the_generator_or_the_seed_decides_the_sample():
    model = small(0)

    def sample(seed, **options):
        tn.seed(seed)
        return model.generate([1], 20, temperature=3, **options)

    assert sample(1) == sample(1) != sample(2)
    assert sample(1, rng=np.random.default_rng(5)) == sample(2, rng=5) != sample(2, rng=6)


@pytest.mark.parametrize("learned_positions", [False, True])
@pytest.mark.parametrize("prompt", [[1], [1, 2], [4, 1, 2], [5, 4, 1, 2]])
def test_the_cache_equals_recomputing_the_cropped_window(prompt, learned_positions):
    decoder = Decoder(model := small(0, learned_positions=learned_positions), True, None)
    sequence = np.array([[*prompt, 3, 0, 6, 2]])
    for length in range(len(prompt), sequence.size + 1):
        cached = decoder.logits(sequence[:, :length])
        assert_allclose(cached.numpy(), model(sequence[:, :length][:, -3:]).numpy()[:, -1], atol=1e-12)


@pytest.mark.parametrize("options", [{"temperature": 0}, {"rng": 3, "top_k": 4}, {"beams": 3}])
def test_the_cache_does_not_change_the_tokens(options):
    model = small(1, seq_len=8)
    plain = models.generate(lambda ids: model(ids), [1, 2], 12, seq_len=8, **options)
    assert model.generate([1, 2], 12, **options) == plain
    assert model.generate([1, 2], 12, cache=False, **options) == plain


def test_with_the_cache_each_token_is_read_once(monkeypatch):
    model, lengths = small(0, seq_len=5), []
    embed = model.embedding.forward
    monkeypatch.setattr(model.embedding, "forward", lambda ids: lengths.append(ids.shape[1]) or embed(ids))
    model.generate([1, 2, 3], 5)
    assert lengths == [3, 1, 1, 5, 5]


@pytest.mark.parametrize("seed", range(4))
def test_a_wide_beam_finds_the_likeliest_continuation(seed):
    model = small(seed, vocab_size=3, seq_len=5)
    texts = np.array([[1, *rest] for rest in itertools.product(range(3), repeat=4)])
    log_p = tn.log_softmax(model(texts[:, :-1])).numpy()
    totals = np.take_along_axis(log_p, texts[:, 1:, None], -1).sum((1, 2))
    assert model.generate([1], 4, beams=27) == texts[totals.argmax(), 1:].tolist()


def test_a_beam_sees_past_the_greedy_choice_and_stops():
    model = bigram([[0, 0.6, 0.4, 0], [0.3, 0.36, 0.34, 0], [0, 0, 0, 1], [1, 0, 0, 0]])
    assert models.generate(model, [0], 4, temperature=0, stop=3) == [1, 1, 1, 1]
    assert models.generate(model, [0], 4, beams=2, stop=3) == [2]


@pytest.mark.parametrize("beams", [1, 3])
def test_stop_tokens_and_lengths(beams):
    counting = bigram(np.roll(np.eye(5), 1, axis=1))
    assert models.generate(counting, [0], 6, beams=beams) == [1, 2, 3, 4, 0, 1]
    assert models.generate(counting, [0], 6, beams=beams, stop=[4, 3]) == [1, 2]
    assert models.generate(counting, [0], 6, beams=beams, stop=1) == []
    assert models.generate(counting, [0], 0, beams=beams) == []


@pytest.mark.parametrize("options", [{}, {"temperature": 0}, {"beams": 2}])
def test_padding_is_never_generated(options):
    model = WindowTransformer(4, 2, 4, 1)
    model.head.bias.data = [60, -30, 30, 0]
    assert model.generate([3], 4, **options) == [2, 2, 2, 2]


def test_a_stream_is_lazy_and_leaves_the_modes_alone():
    model = small(0, dropout=0.5)
    model.blocks[0].eval()
    stream = model.stream([1], 10**9, rng=0)
    assert list(itertools.islice(stream, 6)) == model.generate([1], 6, rng=0)
    assert model.training
    assert not model.blocks[0].training
    assert model([1]).requires_grad


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"prompt": []}, "prompt is empty"),
        ({"prompt": "ab"}, "tokenizer.encode"),
        ({"prompt": [[1, 2]]}, "one list of token ids"),
        ({"length": -1}, "length must be"),
        ({"temperature": -1}, "temperature must be"),
        ({"temperature": np.nan}, "temperature must be"),
        ({"top_k": 0}, "top_k must be"),
        ({"top_p": 0}, "top_p must lie"),
        ({"repetition_penalty": 0}, "repetition_penalty must be"),
        ({"beams": 0}, "beams must be"),
        ({"seq_len": 2}, "has its own seq_len"),
        ({"stop": "\n"}, "stop is a token id"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        small(0).generate(**{"prompt": [1], "length": 2, **arguments})


def test_a_bad_id_is_named_even_outside_the_window():
    with pytest.raises(IndexError, match=r"id 7, outside \[0, 7\)"):
        small(0).generate([7, 1, 1, 1], 1)


def test_a_diverged_model_is_refused():
    with pytest.raises(ValueError, match="lower the learning rate"):
        models.generate(lambda ids: [[0.0, np.nan]], [0], 1)


@pytest.mark.parametrize("options", [{}, {"temperature": 0, "repetition_penalty": 2}, {"beams": 2}])
def test_a_padded_vocabulary_gives_only_ids_that_the_tokenizer_has(options):
    model = MiniTransformer(8, 4, 4, 1, 4, 1)
    model.tokenizer = Tokenizer.fit("abc")
    model.head.bias.data = [0, 40, 0, 90, 90, 90, 90, 90]
    assert model.tokenizer.decode(model.generate([0], 3, **options)) == "bbb"
