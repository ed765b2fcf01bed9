"""Part of a model, bfloat16 tensors, and files that are cut into shards."""

import json
import os
import sys

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_equal

import tinygrad_nu as tn
from tests.models.zoo import ZOO
from tinygrad_nu import models, nn


def network(seed, classes=2):
    tn.seed(seed)
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), *[nn.ReLU()] * 8, nn.Linear(4, classes))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "part.safetensors"


@pytest.mark.parametrize("saved_whole", [False, True])
@pytest.mark.parametrize(
    ("only", "names"),
    [
        ("0", {"0.weight", "0.bias"}),
        ("*0.bias", {"0.bias", "10.bias"}),
        (["10.weight", "0.b*"], {"10.weight", "0.bias"}),
    ],
)
def test_only_the_part_changes(path, only, names, saved_whole):
    source, target = network(0), network(1)
    expected = target.state_dict() | {name: source.state_dict()[name] for name in names}
    nn.save(path, source, only=None if saved_whole else only)
    assert saved_whole or safetensors.numpy.load_file(path).keys() == names
    nn.load(path, target, only=only if saved_whole else None)
    assert_equal(target.state_dict(), expected)


def test_a_body_loads_under_another_head_but_the_part_itself_must_fit(path):
    nn.save(path, source := network(0))
    nn.load(path, target := network(1, classes=5), only=["0", "1"])
    assert_equal(target[0].state_dict(), source[0].state_dict())
    with pytest.raises(ValueError, match=r"10\.weight has shape \(2, 4\)"):
        nn.load(path, target, only="*.weight")
    nn.save(path, source, only="0.bias")
    with pytest.raises(ValueError, match=r"0\.weight is missing"):
        nn.load(path, target, only="0")


def test_a_tied_parameter_is_found_under_either_name(path):
    safetensors.numpy.save_file({"0.weight": np.eye(2)}, path)
    tied = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    tied[1].weight = tied[0].weight
    nn.load(path, tied, only="1.weight")
    assert_equal(tied[1].weight.numpy(), np.eye(2))


def test_a_part_resumes_with_an_optimizer_that_trains_nothing_else(path):
    def losses(load):
        tn.seed(0)
        model, x, y = ZOO["transformer"]()
        model.optimizer = nn.optim.Adam(model.head.parameters())
        if load:
            nn.load(path, model, model.optimizer)
        else:
            model.train_step(x, y)
            nn.save(path, model, model.optimizer, only="head")
        return [model.train_step(x, y) for _ in range(2)]

    assert losses(load=False) == losses(load=True)
    with pytest.raises(ValueError, match=r"fill it with nn\.load"):
        models.load(path)


@pytest.mark.parametrize("use", [nn.save, nn.load])
@pytest.mark.parametrize(
    ("only", "message"),
    [
        (["0", "heda"], "'heda' matches no name"),
        ([], "takes a name"),
        (nn.ReLU(), "takes a name"),
        ("0", r"also trains 1\.weight"),
    ],
)
def test_mistaken_parts_are_named(path, use, only, message):
    nn.save(path, model := network(0), optimizer := nn.optim.SGD(model.parameters(), 0.1))
    with pytest.raises(ValueError, match=message):
        use(path, model, optimizer, only=only)


@pytest.fixture
def halves(path):
    """1, -2.5, the largest bfloat16 and the smallest, written by hand."""
    header = json.dumps({"weight": {"dtype": "BF16", "shape": [1, 4], "data_offsets": [0, 8]}}).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + bytes.fromhex("803f 20c0 7f7f 0100"))
    return path


@pytest.mark.peers
def test_bfloat16_loads_exactly(halves):
    nn.load(halves, layer := nn.Linear(4, 1, bias=False))
    assert layer.weight.numpy().tolist() == [[1, -2.5, 255 * 2.0**120, 2.0**-133]]


def test_the_extra_for_bfloat16_is_named(halves, monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(ImportError, match=r"tinygrad_nu\[hub\]"):
        nn.load(halves, nn.Linear(4, 1, bias=False))


@pytest.fixture
def index(tmp_path):
    (folder := tmp_path / "model").mkdir()
    safetensors.numpy.save_file({"weight": np.float32([[1, 2]])}, folder / "first")
    safetensors.numpy.save_file({"bias": np.float16([3])}, folder / "second")
    index = folder / "model.safetensors.index.json"
    index.write_text(json.dumps({"metadata": {}, "weight_map": {"weight": "first", "bias": "second"}}))
    return index


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_shards_load_as_one_file_also_through_links_as_in_the_hub_s_cache(index, tmp_path, encoding):
    index.write_text(index.read_text(), encoding)
    if os.name == "posix":  # on Windows a link takes a privilege
        index.with_name("second").symlink_to(index.with_name("second").rename(tmp_path / "blob"))
    nn.load(index, layer := nn.Linear(2, 1))
    assert layer([10, 100]).item() == 213


@pytest.mark.parametrize(
    "name", ["../outside", "..\\outside", "{folder}/outside", "C:outside", "..", ".", "", 7, []]
)
def test_a_shard_s_name_cannot_leave_the_folder(index, tmp_path, name):
    index.with_name("second").rename(tmp_path / "outside")
    name = name.format(folder=tmp_path) if isinstance(name, str) else name
    index.write_text(json.dumps({"weight_map": {"weight": "first", "bias": name}}))
    with pytest.raises(ValueError, match="must be a file in the index's folder"):
        nn.load(index, nn.Linear(2, 1))


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("second", None, "lacks the shards second"),
        ("second", lambda data: data[:-1], "second: it is cut short"),
        ("second", lambda data: data.replace(b"bias", b"bios"), "shard second lacks bias"),
        ("model.safetensors.index.json", lambda data: data[:-1], "not an index of shards"),
        ("model.safetensors.index.json", lambda data: b"[\xff]", "not an index of shards"),
        ("model.safetensors.index.json", lambda data: b'{"weight_map": [1]}', "not an index of shards"),
    ],
)
def test_a_missing_or_damaged_file_is_named_and_nothing_changes(index, file, change, message):
    path, layer = index.with_name(file), nn.Linear(2, 1)
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    before = layer.state_dict()
    with pytest.raises(ValueError, match=message):
        nn.load(index, layer)
    assert_equal(layer.state_dict(), before)
