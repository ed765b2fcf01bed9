"""What every ready-made model shares."""

import copy
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import tinygrad_nu as tn
from tests.models.zoo import ZOO
from tinygrad_nu import models, nn

every_model = pytest.mark.parametrize("name", ZOO)


@every_model
def test_the_configuration_rebuilds_the_model(name):
    model, x, y = ZOO[name]()
    twin = models.from_config(json.loads(json.dumps(model.config())))
    twin.load_state_dict(model.state_dict())
    assert twin.eval().loss(x, y).item() == model.eval().loss(x, y).item()
    assert twin.config() == model.config()


@every_model
def test_the_size_is_known_without_building(name):
    model, _, _ = ZOO[name]()
    assert model._size(model.config()) == sum(array.size for array in model.state_dict().values())


@every_model
def test_a_compiled_step_trains_as_the_eager_one(name):
    runs = []
    for backend in (None, "numpy"):
        tn.seed(0)
        model, x, y = ZOO[name]()
        model.backend = backend
        runs.append([model.train_step(x, y) for _ in range(4)])
    assert_allclose(*runs, rtol=1e-4)


def test_a_copy_of_a_compiled_model_trains_itself():
    model, x, y = ZOO["convnet"]()
    model.backend = "numpy"
    model.train_step(x, y)
    twin, before = copy.deepcopy(model), model.predict(x)
    twin.train_step(x, y)
    assert np.array_equal(model.predict(x), before)
    assert not np.array_equal(twin.predict(x), before)


def test_an_unknown_type_is_named():
    with pytest.raises(ValueError, match="'Mine', and not one of"):
        models.from_config({"type": "Mine"})


@every_model
def test_on_cuda_a_model_trains_predicts_and_resumes_as_on_the_cpu(name, cuda, tmp_path):
    runs = []
    for device in ("cpu", cuda):
        tn.seed(0)
        model, x, y = ZOO[name]()
        losses = [model.to(device).train_step(x, y) for _ in range(2)]
        nn.save(tmp_path / device, model, model.optimizer)
        model = ZOO[name]()[0].to(device)
        nn.load(tmp_path / device, model, model.optimizer)
        assert model.device == device
        losses += [model.train_step(x, y) for _ in range(2)]
        if isinstance(model, models.LanguageModel):
            runs.append([*losses, *model.generate([3], 7, rng=0), *model.generate([3], 3, beams=2)])
        else:
            runs.append([*losses, *model.predict(x).ravel()])
    assert_allclose(*runs, rtol=1e-3)


@every_model
@pytest.mark.slow
def test_a_step_compiled_to_c_resumes_bit_for_bit(name, tmp_path):
    model, x, y = ZOO[name]()
    model.backend = "c"
    for _ in range(3):
        model.train_step(x, y)
    nn.save(tmp_path / "run", model, model.optimizer)
    losses, weights = [model.train_step(x, y) for _ in range(3)], model.state_dict()
    twin = models.load(tmp_path / "run")
    twin.backend = "c"
    for resumed in (model, twin):  # the first has a compiled step already
        nn.load(tmp_path / "run", resumed, resumed.optimizer)
        assert [resumed.train_step(x, y) for _ in range(3)] == losses
        assert_equal(resumed.state_dict(), weights)


def test_a_compiled_step_follows_a_new_optimizer_and_the_mode():
    model, x, y = ZOO["gpt"]()
    model.backend = "numpy"
    model.train_step(x, y)
    model.optimizer = nn.optim.SGD(model.parameters(), lr=0)
    assert model.train_step(x, y) != model.train_step(x, y)  # dropout
    model.eval()
    assert model.train_step(x, y) == model.train_step(x, y) == pytest.approx(model.loss(x, y).item())
