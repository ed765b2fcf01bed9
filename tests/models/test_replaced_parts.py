"""Any part of a layer or a model can be replaced by another module of the same shape."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tests.models.zoo import ZOO
from tinygrad_nu import models, nn
from tinygrad_nu.models.decoding import Decoder

pytestmark = pytest.mark.filterwarnings("error")


class Wrapper(nn.Module):
    def __init__(self, inner):
        self.inner = inner

    def forward(self, *arguments, **options):
        return self.inner(*arguments, **options)


class Plain(Wrapper):
    def forward(self, x):
        return self.inner(x)


class RunningSum(nn.Module):
    def forward(self, x):
        return x.cumsum(-2)


def replace(model, path, wrap):
    *outer, name = path.split(".")
    for key in outer:
        model = model[int(key)] if key.isdigit() else getattr(model, key)
    if name.isdigit():
        model[int(name)] = wrap(model[int(name)])
    else:
        setattr(model, name, wrap(getattr(model, name)))


def answers(model, x, y):
    tn.seed(0)
    text = model.generate([2, 3], 5, rng=0) if isinstance(model, models.LanguageModel) else []
    return [*text, model.train_step(x, y), model.loss(x, y).item()]


@pytest.mark.parametrize("wrap", [nn.Sequential, Wrapper, Plain])
@pytest.mark.parametrize("name", ZOO)
def test_wrapping_any_part_changes_nothing(name, wrap):
    model, x, y = ZOO[name]()
    expected = answers(copy.deepcopy(model), x, y)
    for path, _ in list(model.named_modules())[1:]:
        replace(changed := copy.deepcopy(model), path, wrap)
        if (name, wrap) == ("window", Plain) and path in ("blocks.0", "blocks.0.attention"):
            with pytest.warns(UserWarning, match="Plain cannot take the mask"):
                changed(x)
        else:
            assert_allclose(answers(changed, x, y), expected, rtol=1e-5, err_msg=path)


@pytest.mark.parametrize("path", ["blocks.0", "blocks.0.attention", "blocks.0.attention.key", "dropout"])
@pytest.mark.parametrize("part", [nn.Identity(), RunningSum(), nn.SelfAttention(4, 1)])
def test_generation_is_right_whatever_a_part_looks_at(path, part):
    model = ZOO["transformer"]()[0]
    replace(model, path, lambda _: part)
    decoder, ids = Decoder(model, True, None), np.array([[2, 3, 4, 5]])
    for length in range(1, 5):
        cached = decoder.logits(ids[:, :length])
        assert_allclose(cached.numpy(), model(ids[:, :length])[:, -1].numpy(), atol=1e-5)


def test_the_usual_model_does_use_its_cache():
    decoder = Decoder(ZOO["gpt"]()[0], True, None)
    decoder.logits(np.array([[2, 3]]))
    assert [cache.length for cache in decoder.caches] == [2]


def test_a_layer_of_a_sequential_and_an_activation_can_be_assigned():
    net, block, x = nn.Sequential(nn.ReLU(), nn.Tanh()), nn.TransformerBlock(4, 2, 4), tn.randn(3, 4)
    net[-1] = nn.Identity()
    expected = block(x).numpy()
    block.feed_forward.activation = net
    assert_allclose(block(x).numpy(), expected)


@pytest.mark.parametrize("backend", [None, "numpy"])
def test_a_new_part_that_the_optimizer_lacks_is_reported(backend):
    model, x, y = ZOO["convnet"]()
    model.backend = backend
    model.train_step(x, y)
    model.head[1] = nn.Linear(4, 2)
    with pytest.warns(UserWarning, match=r"head\.1\.weight, head\.1\.bias joined the model"):
        model.train_step(x, y)
    model.optimizer = nn.optim.SGD(model.head[1].parameters(), 0.1)
    assert model.train_step(x, y) > model.train_step(x, y)


def test_loading_says_that_it_cannot_rebuild_a_replaced_part(tmp_path):
    model = ZOO["classifier"]()[0]
    model.pool = nn.AvgPool1d(2)
    nn.save(tmp_path / "model", model)
    with pytest.warns(UserWarning, match="other modules in pool"):
        models.load(tmp_path / "model")
