"""Moving between devices. The op and layer tables run on both devices where they are tested."""

import copy
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nu as tn
from tests.op_table import CASES
from tinygrad_nu import Value, nn


def test_the_gradient_comes_back_from_cuda(cuda):
    x = Value([1.0, 2.0], requires_grad=True)
    moved = x.to(cuda)
    (moved * moved).to("cpu").sum().backward()
    assert (x.device, moved.device, x.grad.device, moved.grad.device) == ("cpu", cuda, "cpu", cuda)
    assert x.grad.tolist() == [2, 4]
    assert moved.to(cuda) is moved and x.to("cpu") is x


def test_ways_in_and_out_of_cuda(cuda):
    import cupy

    array = cupy.asarray(np.float32([1, 2]))
    x = Value(array)
    array[0] = 9
    assert (x.device, x.tolist(), x[1].item()) == (cuda, [1, 2], 2)
    assert type(x.numpy()) is type(np.asarray(x)) is np.ndarray and not x.numpy().flags.writeable
    assert repr(x) == "Value([1., 2.], dtype=float32, device='cuda')"
    x.data = x.grad = [3, 4]
    assert {x.device, x.grad.device, Value(x).device, copy.deepcopy(x).device} == {cuda}


def test_constants_scalars_ids_and_masks_follow_a_tensor_to_cuda(cuda):
    x, scale = Value([1.0, 2.0]).to(cuda), Value(3.0, requires_grad=True)
    y = tn.where(Value([True, False]), (np.ones(2) + x)[Value([1, 0])] * scale, 0.5)
    y.sum().backward()
    assert (y.device, y.tolist(), scale.grad.device, scale.grad.item()) == (cuda, [9, 0.5], "cpu", 3)


def test_other_floats_are_not_mixed_with_cuda(cuda):
    here, there = Value([1.0, 2.0], name="here"), Value([1.0, 2.0]).to(cuda)
    with pytest.raises(RuntimeError, match=r"py:\d+: here \(2,\) \+ b \(2,\): .* devices cpu, cuda.*\.to\("):
        here + there
    for call in (
        lambda: nn.Linear(2, 2)(there),
        lambda: nn.Linear(2, 2).to(cuda)(here),
        lambda: tn.stack([there, there, here]),
    ):
        with pytest.raises(RuntimeError, match="devices"):
            call()


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x[[3]],
        lambda x: x.at[[-4]].add(1.0),
        lambda x: x.at[[3]].set(1.0),
        lambda x: tn.take_along_axis(x, [3]),
        lambda x: tn.gather(x, [3]),
    ],
)
def test_an_index_out_of_range_does_not_wrap_around(read, device):
    with pytest.raises(IndexError, match=r"index -?[34]"):
        read(Value([1.0, 2.0, 3.0]).to(device))


FLOATS = [0.0, -0.0, 1.0, -1.0, 0.1, -0.1, 2.5, -7.0, 1e20, np.inf, -np.inf, np.nan]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["floor_divide", "remainder"])
@pytest.mark.parametrize("x", [np.float32(FLOATS), np.float64(FLOATS), np.array([0, 1, -1, 7, -3])])
def test_cuda_divides_as_numpy_does(name, x, cuda):
    got = getattr(tn, name)(Value(x[:, None]).to(cuda), Value(x).to(cuda)).numpy()
    expected = getattr(np, name)(x[:, None], x)
    assert_array_equal(got, expected, strict=True)
    assert_array_equal(np.signbit(got[got == got]), np.signbit(expected[got == got]))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.astype(int) ** -1,
        lambda x: 2 ** -x.astype(int),
        lambda x: tn.broadcast_to(x[0], (-1, 2)),
        lambda x: tn.linalg.inv(x),
        lambda x: tn.linalg.cholesky(-x),
        lambda x: tn.linalg.solve(x, x),
        lambda x: tn.linalg.solve_triangular(0 * x, x),
    ],
)
def test_cuda_gives_the_errors_of_the_cpu(call, cuda):
    def message(device):
        try:
            call(Value(np.ones((2, 2))).to(device))
        except ValueError as error:
            return type(error), str(error)

    assert message(cuda) == message("cpu") is not None


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int16, np.int64])
def test_cuda_adds_any_integers_at_indices(dtype, cuda):
    x = np.array([0, 1, 100], dtype)
    got = Value(x).to(cuda).at[[2, 2, 0, 2]].add(x[2:])
    np.add.at(x, [2, 2, 0, 2], x[2])
    assert_array_equal(got.numpy(), x, strict=True)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=repr)
def test_every_op_under_vmap_and_scan_on_cuda(case, cuda, rng):
    pairs = [np.stack([x, x]) for x in case.arguments(rng)]
    expected = case.function(*(Value(pair[0]) for pair in pairs)).numpy()
    values = [Value(pair).to(cuda) for pair in pairs]
    scanned = tn.scan(lambda count, xs: (count + 1, case.function(*xs)), 0, values)[1]
    for got in (tn.vmap(case.function)(*values), scanned):
        assert_allclose(got.numpy(), np.stack([expected, expected]), rtol=1e-7, atol=1e-10, strict=True)


def test_batches_of_cuda_arrays_stay_there(cuda):
    import cupy

    pairs = list(nn.batches(cupy.arange(5), np.arange(5), batch_size=2))
    assert [type(x) for x, _ in pairs] == [cupy.ndarray] * 3
    assert [x.tolist() for x, _ in pairs] == [y.tolist() for _, y in pairs]


def test_cuda_draws_the_same_random_numbers(cuda):
    def draw(device):
        tn.seed(0)
        return tn.rand(50, device=device), nn.Dropout()(Value(np.ones(50)).to(device))

    for ours, theirs in zip(draw(cuda), draw("cpu")):
        assert ours.device == cuda
        assert_array_equal(ours.numpy(), theirs.numpy())


@pytest.mark.parametrize("name", ["SGD", "RMSprop", "Adam", "AdamW"])
def test_training_may_move_to_cuda_and_back(name, cuda, rng):
    x, y = rng.standard_normal((6, 3)), rng.integers(2, size=6)

    def train(devices):
        tn.seed(0)
        model = nn.Sequential(nn.Linear(3, 4, bias=False), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 2))
        optimizer = getattr(nn.optim, name)(model.astype(float).parameters(), lr=0.1, weight_decay=0.1)
        schedule = nn.optim.CosineAnnealingLR(optimizer, 5)
        for device in devices:
            model.to(device).zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            nn.clip_grad_norm(model.parameters(), 0.5)
            optimizer.step(), schedule.step()
            assert {model.device, *(p.device for p in model.parameters())} == {device}
        return model.state_dict()

    moving, staying = train(["cpu", cuda, cuda, "cpu"]), train(["cpu"] * 4)
    for key, array in staying.items():
        assert_allclose(moving[key], array, rtol=1e-7, err_msg=key)


def test_a_module_takes_its_gradients_and_loaded_weights_to_cuda(cuda):
    model = nn.Linear(2, 1)
    model([1.0, 2.0]).backward()
    model.to(cuda).load_state_dict({"weight": [[3, 4]], "bias": [5]})
    assert (model.weight.device, model.weight.grad.device, model([1, 2]).item()) == (cuda, cuda, 16)
    assert type(model.state_dict()["weight"]) is np.ndarray


def test_a_module_may_keep_an_attribute_called_device():
    model = nn.Linear(2, 1)
    model.device = "mine"
    assert model.device == "mine"


def test_asking_for_a_device_that_is_not_there(stand_in, monkeypatch):
    def no_driver():
        raise RuntimeError("cudaErrorInsufficientDriver")

    model = nn.Linear(2, 2)
    for target in (model, model.weight):
        with pytest.raises(ValueError, match='"cpu" or "cuda", not \'gpu\''):
            target.to("gpu")
    monkeypatch.setattr(stand_in.cuda.runtime, "getDeviceCount", no_driver)
    with pytest.raises(RuntimeError, match=r"no GPU.*InsufficientDriver"):
        model.to("cuda")
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(RuntimeError, match=r'pip install "tinygrad_nu\[cuda\]"'):
        model.weight.to("cuda")
    assert model.device == "cpu"


@pytest.mark.parametrize(
    "call",
    [
        np.asarray,
        lambda a: a + np.ones(2),
        lambda a: np.concatenate([a, np.ones(2)]),
        lambda a: np.put_along_axis(a, a, 1, 0),
        lambda a: np.add.at(a, (0,), 1),
        lambda a: a.astype(float, casting="safe"),
        lambda a: a.mT,
        lambda a: a[[2]],
        lambda a: a.__setitem__([0, 0], a),
        lambda a: setattr(a.flags, "writeable", False),
    ],
)
def test_the_stand_in_is_strict(call, stand_in):
    with pytest.raises((TypeError, AttributeError, AssertionError)):
        call(stand_in.asarray([1.0, 2.0]))


def test_a_compiled_step_copies_each_new_batch_to_cuda(cuda, rng):
    model = nn.Sequential(nn.Conv1d(1, 2, 3), nn.Flatten()).to(cuda)

    def loss(x, y):
        return nn.functional.mse_loss(model(x), y)

    compiled = tn.jit(loss)
    for _ in range(3):
        x, y = rng.standard_normal((2, 1, 4)), rng.standard_normal((2, 4))
        assert compiled(x, y).item() == pytest.approx(loss(x, y).item(), rel=1e-5)
