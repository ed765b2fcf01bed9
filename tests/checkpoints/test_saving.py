import json
import os
import pickle
import stat
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_equal

import tinygrad_nu as tn
from tests.models.zoo import TEXT, ZOO
from tinygrad_nu import models, nn


@pytest.fixture
def path(tmp_path):
    return tmp_path / "módel 1.safetensors"


@pytest.mark.parametrize("name", ZOO)
def test_a_model_comes_back_from_the_file_alone(path, name):
    model, x, y = ZOO[name]()
    model.train_step(x, y)
    nn.save(path, model.eval())
    loaded = models.load(path)
    assert (type(loaded), loaded.config(), loaded.training) == (type(model), model.config(), False)
    assert_equal(loaded(x).numpy(), model(x).numpy())
    if isinstance(model, models.LanguageModel):
        assert loaded.tokenizer.encode(TEXT) == model.tokenizer.encode(TEXT)
        assert (loaded.pad_id, loaded.end_id) == (model.pad_id, model.end_id)


@pytest.mark.parametrize("name", ["convnet", "classifier", "transformer"])
def test_a_loaded_model_brings_its_optimizer(path, name):
    model, x, y = ZOO[name]()
    first, *others = model.parameters()
    model.optimizer = nn.optim.RMSprop([{"params": others}, {"params": [first], "lr": 0.03}], momentum=0.5)
    model.train_step(x, y)
    nn.save(path, model, model.optimizer)
    loaded = models.load(path)
    assert [loaded.train_step(x, y) for _ in range(3)] == [model.train_step(x, y) for _ in range(3)]


def test_loading_a_model_leaves_the_random_state_alone(path):
    model, _, _ = ZOO["gpt"]()
    nn.save(path, model, model.optimizer)
    tn.seed(1)
    expected = tn.rand(3).numpy()
    tn.seed(1)
    models.load(path)
    assert_equal(tn.rand(3).numpy(), expected)


def training(seed, kind=nn.optim.AdamW, **settings):
    tn.seed(seed)
    model = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(0.3), nn.Linear(8, 1))
    optimizer = kind(model.parameters(), lr=0.05, **settings)
    return model, optimizer, nn.optim.WarmupCosineLR(optimizer, 2, 6)


def train(model, optimizer, schedule, steps):
    for _ in range(steps):
        optimizer.zero_grad()
        (model(tn.randn(5, 3)) ** 2).mean().backward()
        optimizer.step()
        schedule.step()


@pytest.mark.parametrize(
    "optimizer",
    [{"kind": nn.optim.SGD, "momentum": 0.9}, {"kind": nn.optim.RMSprop}, {"kind": nn.optim.Adam}, {}],
)
def test_three_steps_a_save_a_load_and_three_steps_are_six_steps(path, optimizer):
    straight = training(0, **optimizer)
    train(*straight, 6)
    first = training(0, **optimizer)
    train(*first, 3)
    nn.save(path, *first[:2], schedule=first[2], extra={"step": np.int64(3), "note": "größe"})
    second = training(1, **optimizer)
    assert nn.load(path, *second[:2], schedule=second[2]) == {"step": 3, "note": "größe"}
    train(*second, 3)
    assert_equal(second[0].state_dict(), straight[0].state_dict())


def test_a_load_that_fails_late_changes_nothing(path):
    saved = training(0)
    train(*saved, 2)
    nn.save(path, *saved[:2])
    parts = training(1)
    before = [part.state_dict() for part in parts]
    with pytest.raises(ValueError, match="it holds no schedule"):
        nn.load(path, *parts[:2], schedule=parts[2])
    assert_equal([part.state_dict() for part in parts], before)


def test_another_optimizer_is_refused(path):
    model, optimizer, _ = training(0)
    nn.save(path, model, optimizer)
    with pytest.raises(ValueError, match="its optimizer is AdamW, not SGD"):
        nn.load(path, model, nn.optim.SGD(model.parameters(), 0.1))
    with pytest.raises(ValueError, match="other parameter groups"):
        nn.load(path, model, nn.optim.AdamW(model.parameters()[1:]))


def test_every_misfit_is_named(path):
    nn.save(path, nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 1)))
    with pytest.raises(ValueError, match="cannot load") as error:
        nn.load(path, nn.Sequential(nn.Linear(4, 3), nn.ReLU(), nn.Linear(3, 1)))
    for fault in ("0.weight has shape (3, 2)", "2.bias is missing", "1.weight is not in the model"):
        assert fault in str(error.value)


def test_shared_transposed_and_empty_tensors_survive(path):
    def build(scale):
        model = nn.Module()
        model.first = model.second = nn.Parameter(np.zeros((3, 2)))
        model.first.data = tn.Value(scale * np.arange(6.0).reshape(2, 3)).T
        model.scalar, model.empty = nn.Buffer(scale), nn.Buffer(np.zeros((0, 2)))
        return model

    nn.save(path, build(2))
    nn.load(path, model := build(0))
    assert_equal(model.state_dict(), build(2).state_dict())


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()], ids=repr)
@pytest.mark.parametrize("where", ["safetensors.numpy.save_file", "os.fsync"])
def test_a_failed_write_leaves_the_last_file_whole(path, monkeypatch, failure, where):
    def fail(*arguments):
        if len(arguments) > 1:
            Path(arguments[1]).write_bytes(b"half a file")
        raise failure

    nn.save(path, nn.Linear(2, 2))
    whole = path.read_bytes()
    monkeypatch.setattr(where, fail)
    with pytest.raises(type(failure)):
        nn.save(path, nn.Linear(2, 2))
    assert path.read_bytes() == whole
    assert list(path.parent.iterdir()) == [path]


def test_a_write_that_runs_out_of_room_is_explained(path):
    resource = pytest.importorskip("resource")
    nn.save(path, nn.Linear(2, 2))
    whole, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        with pytest.raises(OSError, match=r"cannot write the checkpoint.*has room"):
            nn.save(path, nn.Linear(100, 100))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == whole
    assert list(path.parent.iterdir()) == [path]


def test_a_bad_destination_or_bad_extra_is_named(tmp_path, path):
    with pytest.raises(FileNotFoundError, match=r"cannot write the checkpoint.*its folder exists"):
        nn.save(tmp_path / "missing" / "model", nn.Linear(1, 1))
    with pytest.raises(OSError, match="it is a folder"):
        nn.save(tmp_path, nn.Linear(1, 1))
    with pytest.raises(TypeError, match="not set"):
        nn.save(path, nn.Linear(1, 1), extra={"seen": {1}})
    with pytest.raises(TypeError, match="a path and then a Module"):
        nn.save(nn.Linear(1, 1), path)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and permissions")
def test_links_and_permissions_are_kept(tmp_path, path):
    (ordinary := tmp_path / "ordinary").touch()
    nn.save(path, nn.Linear(1, 1))
    assert path.stat().st_mode == ordinary.stat().st_mode
    path.chmod(0o640)
    (link := tmp_path / "latest").symlink_to(path)
    nn.save(link, nn.Linear(1, 3))
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert safetensors.numpy.load_file(path)["bias"].shape == (3,)


def test_a_version_1_file_still_loads_and_trains():
    """It holds a model that has learned to continue "abc abc ...", with its AdamW after 150 steps."""
    fixture = Path(__file__).with_name("version1.safetensors")
    model = models.load(fixture)
    encode = model.tokenizer.encode
    assert model.tokenizer.decode(model.generate(encode("ab"), 7, temperature=0)) == "c abc a"
    assert [state["step"].item() for state in model.optimizer.state.values()] == [150] * 12
    assert model.train_step(encode("abc "), encode("bc a")) < 0.1
    assert nn.checkpoints.read_extra(fixture) == {"step": 150}


@pytest.mark.peers
def test_weights_go_to_and_from_pytorch(path, rng):
    import torch
    from safetensors.torch import load_file, save_file

    def build(nn):
        return nn.Sequential(nn.Conv1d(2, 3, 3), nn.BatchNorm1d(3), nn.ReLU(), nn.Flatten(), nn.Linear(12, 2))

    theirs, ours, x = build(torch.nn), build(nn), rng.standard_normal((5, 2, 6), np.float32)
    theirs(torch.tensor(x))  # moves the running statistics
    save_file(theirs.state_dict(), path, {"format": "pt"})
    assert nn.load(path, ours) == {}
    assert_allclose(ours.eval()(x).numpy(), theirs.eval()(torch.tensor(x)).detach(), atol=1e-5)

    nn.save(path, ours := build(nn).eval())
    theirs.load_state_dict(load_file(path))
    assert_allclose(ours(x).numpy(), theirs(torch.tensor(x)).detach(), atol=1e-5)

    save_file(theirs.bfloat16().state_dict(), path)
    nn.load(path, ours)
    assert_equal(ours.state_dict(), {name: x.numpy() for name, x in theirs.float().state_dict().items()})


@pytest.mark.parametrize("name", ["version1_schedule.safetensors", "release_schedule.pickle"])
def test_a_schedule_that_the_first_release_stored_resumes_as_it_did_there(name):
    """Both hold three steps of eight. The final weights are those that the release reaches."""
    fixture = Path(__file__).with_name(name)
    if fixture.suffix == ".pickle":
        model, optimizer, schedule = pickle.loads(fixture.read_bytes())
    else:
        model = nn.Linear(1, 1)
        optimizer = nn.optim.Adam([{"params": model.weight}, {"params": model.bias}])
        nn.load(
            fixture, model, optimizer, schedule=(schedule := nn.optim.CosineAnnealingLR(optimizer, 8, 0.01))
        )
    for t in range(4, 11):
        model.zero_grad()
        model([1.0]).sum().backward()
        optimizer.step()
        schedule.step()
        factor = (1 + np.cos(np.pi * min(t, 8) / 8)) / 2
        assert_allclose(schedule.get_last_lr(), 0.01 + np.array([0.49, 0.19]) * factor, rtol=1e-14)
    assert_allclose([model.weight.item(), model.bias.item()], [-3.068006992, -1.051532626], rtol=1e-6)


def test_an_edited_rate_and_a_key_of_one_s_own_are_kept(path):
    model = ZOO["transformer"]()[0]
    schedule = nn.optim.LinearLR(model.optimizer, 0.5, total_iters=1)
    model.optimizer.param_groups[0].update(lr=3.0, note="mine")
    nn.save(path, model, model.optimizer, schedule=schedule)
    loaded = models.load(path)
    nn.load(
        path, loaded, loaded.optimizer, schedule=(resumed := nn.optim.LinearLR(loaded.optimizer, 0.5, 1, 1))
    )
    resumed.step()
    assert (loaded.optimizer.lr, loaded.optimizer.param_groups[0]["note"]) == (pytest.approx(6), "mine")


@pytest.mark.skipif(np.dtype(np.longdouble).itemsize == 8, reason="needs a float wider than float64")
def test_a_dtype_that_safetensors_lacks_is_named(path):
    with pytest.raises(ValueError, match=f"weight has dtype {np.dtype(np.longdouble)}"):
        nn.save(path, nn.Linear(1, 1, dtype=np.longdouble))


@pytest.mark.parametrize(("dtype", "size"), [("F8_E4M3", 1), ("C64", 8), ("F128", 16)])
def test_a_dtype_that_a_value_lacks_is_named(path, dtype, size):
    header = json.dumps({"weight": {"dtype": dtype, "shape": [1, 1], "data_offsets": [0, size]}}).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + bytes(size))
    with pytest.raises(ValueError, match=dtype):
        nn.load(path, nn.Linear(1, 1, bias=False))
