"""Whatever is in a file, loading it gives the model that was saved, or a `ValueError` that names the file."""

import copy
import pickle
import tracemalloc

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_equal

from tests.models.zoo import ZOO
from tinygrad_nu import models, nn
from tinygrad_nu.nn.checkpoints_file import reading, write

ODD = [None, True, -1, 0, 0.5, 10**6, 10**30, float("nan"), "", "x", "9999999999f8", [], [[]], [10**9], {}]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def saved(path, name):
    """Save a model with its optimizer, and return it with the file's tensors and description."""
    model, _, _ = ZOO[name]()
    nn.save(path, model, model.optimizer, extra={"step": 3})
    with reading(path) as file:
        return model, file.tensors(), {k: v for k, v in file.description.items() if "crc32" not in k}


def load_or_refuse(path):
    try:
        return models.load(path)
    except ValueError as error:
        refusal = str(error)
    assert refusal.startswith(f"cannot load {path}: ")
    return None


def test_a_file_cut_anywhere_is_refused(path):
    saved(path, "convnet")
    whole = path.read_bytes()
    for length in [*range(0, len(whole), 37), len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="cut short"):
            models.load(path)


def test_a_changed_byte_never_loads_as_something_else(path, rng):
    model, _, _ = saved(path, "classifier")
    whole = path.read_bytes()
    for place in rng.integers(len(whole), size=200):
        changed = bytearray(whole)
        changed[place] ^= 1 << rng.integers(8)
        path.write_bytes(changed)
        if loaded := load_or_refuse(path):
            assert_equal(loaded.state_dict(), model.state_dict())
            assert loaded.config() == model.config()


@pytest.mark.parametrize(
    ("right", "wrong"), [(b'"F32"', b'"I32"'), (b'step\\": 3', b'step\\": 4'), (b"tanh", b"relu")]
)
def test_damage_that_still_parses_is_caught(path, right, wrong):
    model, _, _ = saved(path, "convnet")
    path.write_bytes(path.read_bytes().replace(right, wrong, 1))
    with pytest.raises(ValueError, match="checksum is wrong"):
        nn.load(path, model)


def places(item, path=()):
    if isinstance(item, dict | list):
        for key in item if isinstance(item, dict) else range(min(len(item), 3)):
            yield (*path, key)
            yield from places(item[key], (*path, key))


def with_setting(description, place, setting):
    part = description = copy.deepcopy(description)
    for key in place[:-1]:
        part = part[key]
    part[place[-1]] = setting
    return description


@pytest.mark.parametrize("name", ["convnet", "classifier", "gpt", "window"])
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*was saved with other modules")
def test_an_odd_description_with_a_right_checksum_is_refused_or_loads(path, name):
    _, tensors, description = saved(path, name)
    for place in places(description):
        for setting in ODD:
            write(path, tensors, with_setting(description, place, setting))
            if loaded := load_or_refuse(path):
                assert loaded.state_dict().keys() <= tensors.keys()
                nn.save(path, loaded, loaded.optimizer)


@pytest.mark.parametrize(
    ("name", "key", "setting"),
    [
        ("gpt", "d_model", 20_000),
        ("gpt", "layers", 10**7),
        ("gpt", "vocab_size", 3),
        ("window", "seq_len", 10**8),
        ("classifier", "classes", 10**8),
        ("classifier", "dtype", "100000000f8"),
        ("convnet", "channels", 10**8),
    ],
)
def test_a_configuration_that_does_not_fit_is_refused_before_it_takes_memory(path, name, key, setting):
    _, tensors, description = saved(path, name)
    write(path, tensors, with_setting(description, ("model", key), setting))
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"not fit|not a float"):
            models.load(path)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_a_newer_file_asks_for_an_upgrade(path):
    safetensors.numpy.save_file({"w": np.zeros(1)}, path, {"tinygrad_nu": '{"version": 2}'})
    with pytest.raises(ValueError, match=r"format version 2, newer.*upgrade"):
        nn.load(path, nn.Linear(1, 1))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_foreign_files_are_refused_and_never_run(tmp_path, path):
    for contents in (b"", b"label,x\n1,2\n", b"\xff" * 64, pickle.dumps(Trap(tmp_path / "ran"))):
        path.write_bytes(contents)
        with pytest.raises(ValueError, match="not a safetensors file"):
            models.load(path)
    assert not (tmp_path / "ran").exists()


def test_plain_weights_fill_a_model_but_cannot_build_one(path):
    safetensors.numpy.save_file({"weight": np.float16([[1.5, 2]]), "bias": np.float16([3])}, path)
    nn.load(path, layer := nn.Linear(2, 1))
    assert (layer([2, 1]).item(), layer.weight.dtype) == (8, np.float32)
    with pytest.raises(ValueError, match=r"fill it with nn\.load"):
        models.load(path)


def test_a_missing_file_is_the_usual_error(path):
    with pytest.raises(FileNotFoundError):
        models.load(path)
