"""What every ready-made model shares."""

import copy
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tests.models.zoo import ZOO
from tinygrad_nu import models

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
