"""With a `backend`, generation gives eager's text, and one compiled step serves every prompt and length."""

import copy
import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinygrad_nu as tn
from tests.models.zoo import ZOO
from tinygrad_nu import models, nn
from tinygrad_nu.compiler.frontend.version import Version

pytestmark = pytest.mark.filterwarnings("error")


def small(backend="numpy", **options):
    tn.seed(0)
    options = {"init_std": 0.6, "dtype": float, "dropout": 0.3, **options}
    return models.MiniTransformer(11, 14, 8, 2, 8, backend=backend, **options)


def assert_as_eager(model, prompt=(1, 2), length=6, **options):
    eager = copy.deepcopy(model)
    eager.backend, options = None, {"rng": 0, "stop": (), **options}
    assert model.generate(prompt, length, **options) == eager.generate(prompt, length, **options)


@pytest.fixture
def builds(monkeypatch):
    """The shape of the ids in each program that has been built."""
    shapes, build = [], Version.build
    monkeypatch.setattr(
        Version, "build", lambda self, *rest: (shapes.append(self.shapes[0]), build(self, *rest))
    )
    return shapes


@pytest.mark.parametrize(
    ("backend", "learned_positions"), [("numpy", False), ("numpy", True), ("auto", True)]
)
def test_two_programs_give_eager_s_text_for_any_prompt_and_length(backend, learned_positions, builds, rng):
    model = small(backend, learned_positions=learned_positions)
    for size, length in [(10, 4), (1, 14), (3, 2), (8, 6), (13, 2)]:
        assert_as_eager(model, rng.integers(11, size=size), length)
    assert builds == [(1, 1)]
    for size, length in [(2, 20), (14, 3), (9, 9), (20, 3), (2, 3)]:  # the window slides
        assert_as_eager(model, rng.integers(11, size=size), length, top_k=5)
    assert builds == [(1, 1), (1, 14)]


@pytest.mark.parametrize("options", [{}, {"cache": False}, {"beams": 2}])
@pytest.mark.parametrize("name", ["transformer", "gpt", "window"])
def test_each_model_and_option(name, options, device):
    model = ZOO[name]()[0].to(device)
    model.backend = "numpy" if device == "cpu" else "auto"
    assert_as_eager(model, [2, 3], 7, **options)


def test_later_changes_to_the_model_are_followed():
    model, ids = small(dtype=np.float32), np.arange(9)
    changes = [
        lambda: model.train_step(ids[:-1], ids[1:]),
        lambda: model.load_state_dict(small(init_std=1.0).state_dict()),
        lambda: model.astype(np.float64),
        lambda: setattr(model.blocks[0].feed_forward, "activation", "tanh"),
        lambda: setattr(model.blocks[1], "attention", nn.SelfAttention(8, 4, True, kv_heads=2, rotary=50)),
        lambda: model.blocks.pop(0),
        lambda: setattr(model, "norm", nn.Tanh()),
    ]
    for change in changes:
        assert_as_eager(model, length=10)
        change()
    assert_as_eager(model, length=10)


def test_a_diverged_run_leaves_nothing_in_the_caches():
    model = small(learned_positions=True)
    weights = model.state_dict()
    model.positions.weight.data = model.positions.weight.at[5].set(np.nan)
    with pytest.raises(ValueError, match="not finite"), np.errstate(invalid="ignore"):
        model.generate([1], 9)
    model.load_state_dict(weights)
    assert_as_eager(model)


def test_texts_at_the_same_time_do_not_share_a_cache():
    model, prompts = small(), [[1], [2, 3], [4, 5, 6]]
    expected = [tuple(small(None).generate(prompt, 8, rng=0)) for prompt in prompts]
    assert list(zip(*zip(*(model.stream(prompt, 8, rng=0) for prompt in prompts)))) == expected
    with ThreadPoolExecutor(3) as pool:
        assert (
            list(pool.map(lambda prompt: tuple(model.generate(prompt, 8, rng=0)), prompts * 2))
            == expected * 2
        )


def test_an_abandoned_stream_hands_its_step_on_and_a_copy_has_its_own(builds):
    model = small()
    first = list(itertools.islice(model.stream([1], 99, rng=0), 3))
    assert first == model.generate([1], 3, rng=0)
    assert len(builds) == 1
    twin = pickle.loads(pickle.dumps(model))
    twin.head.bias.data = 99 * np.eye(11)[7]
    assert twin.generate([1], 3) == [7, 7, 7] != model.generate([1], 3, rng=0)


@pytest.mark.parametrize("backend", [None, "numpy"])
def test_a_subclass_generates_from_its_own_forward(backend):
    class Counting(models.LanguageModel):
        vocab_size, seq_len = 5, 2

        def forward(self, ids):
            return tn.gather(99 * np.roll(np.eye(5), 1, axis=1), ids)

    class Biased(models.MiniTransformer):
        def forward(self, ids):
            return super().forward(ids) + 99 * np.eye(5)[3]

    for model, expected in [(Counting(), [1, 2, 3, 4]), (Biased(5, 3, 4, 1, 4, 1), [3, 3, 3, 3])]:
        model.backend = backend
        assert model.generate([0], 4) == expected
