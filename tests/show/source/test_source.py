"""Printed modules compute what the engine does, and users' text never becomes code in them."""

import ast
import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nu as tn
from tests.op_table import CASES
from tests.show import graphs
from tinygrad_nu import Value, nn
from tinygrad_nu.tools.train import demos

CLEAN_RUN = """
import pickle, sys
sys.modules["tinygrad_nu"] = None
results = []
for source, arguments in pickle.load(sys.stdin.buffer):
    module = {}
    exec(source, module)
    results.append((*module["value_and_grad"](*arguments), module.get("grads", {})))
pickle.dump(results, sys.stdout.buffer)
"""


SCIPY = "import scipy.special as special"


def run_clean(jobs):
    """Each (source, arguments) in an interpreter that cannot import the library."""
    done = subprocess.run(
        [sys.executable, "-I", "-c", CLEAN_RUN], input=pickle.dumps(jobs), capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    return pickle.loads(done.stdout)


def loaded(source):
    module = {}
    exec(source, module)
    return module


def printed(f, *arguments):
    return loaded(tn.to_source(f, *arguments))["value_and_grad"]


def imports(source):
    nodes = ast.walk(ast.parse(source))
    return [ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]


def assert_like_engine(result, f, arguments):
    floats = [n for n, x in enumerate(arguments) if np.asarray(x).dtype.kind == "f"]
    value, gradients = tn.value_and_grad(f, floats)(*map(Value, arguments))
    assert len(result[1]) == len(gradients)
    single = any(np.asarray(x).dtype == np.float32 for x in [*arguments, value])
    for ours, theirs in zip([result[0], *result[1]], [value, *gradients]):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        tolerance = 2e-4 if single else 1e-10
        assert_allclose(ours, theirs.numpy(), rtol=tolerance, atol=tolerance)


def weighted(function):
    def f(*values):
        out = function(*values)
        return (out * np.cos(np.arange(out.size, dtype=np.float32)).reshape(out.shape)).sum()

    return f


@pytest.mark.parametrize("dtype", [np.float64, pytest.param(np.float32, marks=pytest.mark.slow)])
def test_every_op_in_a_clean_interpreter_on_other_numbers(dtype, rng):
    trials = [
        (case, weighted(case.function), *(case.arguments(rng, dtype, sizes=[3]) for _ in range(2)))
        for case in CASES
    ]
    jobs = [(tn.to_source(f, *example), other) for _, f, example, other in trials]
    for (case, f, _, other), (source, _), result in zip(trials, jobs, run_clean(jobs)):
        assert imports(source) == ["import numpy as np", *[SCIPY] * ("special." in source)], case
        try:
            assert_like_engine(result, f, other)
        except AssertionError as error:
            pytest.fail(f"{case}: {error}\n{source}")


@pytest.mark.slow
def test_the_gradient_of_every_op_prints_too(rng):
    for case in CASES:
        arguments = case.arguments(rng)
        if arguments[0].dtype.kind == "f":
            f = weighted(tn.grad(weighted(lambda *xs, case=case: tn.sin(case.function(*xs) * 1.0))))
            assert_like_engine(printed(f, *arguments)(*arguments), f, arguments)


HOMEWORK = """\
import numpy as np


def value_and_grad(X, W):
    assert X.shape == (4, 3)
    assert W.shape == (3, 2)

    # Forward
    h = X @ W  # (4, 2)
    t = np.tanh(h)  # (4, 2)
    v1 = t**2  # (4, 2)
    loss = np.sum(v1)  # ()

    # Backward
    dloss = np.ones_like(loss)  # ()
    # loss = np.sum(v1)
    dv1 = np.broadcast_to(dloss, (4, 2))  # (4, 2)
    # v1 = t**2
    dt = dv1 * 2 * t  # (4, 2)
    # t = np.tanh(h)
    dh = dt * (1 - t**2)  # (4, 2)
    # h = X @ W
    dX = dh @ W.T  # (4, 3)
    dW = X.T @ dh  # (3, 2)

    return loss, (dX, dW)
"""


def test_it_reads_like_homework():
    def f(X, W):
        h = X @ W
        return tn.sum(tn.tanh(h).named("t") ** 2)

    assert tn.to_source(f, np.ones((4, 3)), np.ones((3, 2))) == HOMEWORK


def demo(name, rng):
    """A demo model, and two batches for it."""
    tn.seed(0)
    if name == "cnn":
        return demos.sine_network(), demos.sines(2, rng), demos.sines(2, rng)
    return demos.text_model(20), *rng.integers(20, size=(2, 2, 3, 32))


@pytest.mark.parametrize("name", ["cnn", "transformer"])
def test_demo_models_in_a_clean_interpreter(name, rng):
    model, example, batch = demo(name, rng)
    source = tn.to_source(model.loss, *example)
    assert imports(source) == ["import numpy as np"]
    assert all(parameter.grad is None for parameter in model.parameters())
    [(value, _, grads)] = run_clean([(source, tuple(batch))])
    loss = model.loss(*batch)
    loss.backward()
    assert_allclose(value, loss.item(), rtol=1e-5)
    assert grads.keys() == dict(model.named_parameters()).keys()
    for path, parameter in model.named_parameters():
        assert grads[path].dtype == np.float32
        assert_allclose(grads[path], parameter.grad.numpy(), rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize(
    ("build", "shape"),
    [
        (lambda: nn.Sequential(nn.LSTM(3, 2), lambda results: results[0]), (3, 2, 3)),
        (
            lambda: nn.Sequential(nn.Conv2d(1, 2, 2, padding=1), nn.BatchNorm2d(2), nn.MaxPool2d(2)),
            (2, 1, 3, 3),
        ),
        (lambda: nn.Sequential(nn.ConvTranspose1d(1, 2, 3, stride=2), nn.AvgPool1d(2), nn.GELU()), (2, 1, 3)),
    ],
)
def test_other_layers(build, shape, rng):
    f, (example, x) = weighted(build()), rng.normal(size=(2, *shape)).astype(np.float32)
    assert_like_engine(printed(f, example)(x), f, [x])


def test_parameters_can_be_arguments(rng):
    model, (x, y), _ = demo("cnn", rng)
    source = tn.to_source(lambda *weights: model.loss(x, y), *model.parameters())
    _, gradients = loaded(source)["value_and_grad"](*model.state_dict().values())
    model.loss(x, y).backward()
    assert len(gradients) == len(model.parameters())
    for gradient, parameter in zip(gradients, model.parameters()):
        assert_allclose(gradient, parameter.grad.numpy(), rtol=1e-3, atol=1e-6)


def test_stored_parameters_can_be_trained():
    slope = Value([1.0], requires_grad=True)
    module = loaded(tn.to_source(lambda x: ((slope * x - 6) ** 2).sum(), np.array([2.0])))
    for _ in range(30):
        module["value_and_grad"](np.array([2.0]))
        module["parameters"]["slope"] -= 0.1 * module["grads"]["slope"]
    assert_allclose(module["parameters"]["slope"], [3.0])


def test_printing_leaves_running_statistics_and_the_random_key_alone(rng):
    net = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(0.5), nn.Tanh(), nn.Dropout(0.2))
    x, before, f = rng.normal(size=(6, 3)).astype(np.float32), net.state_dict(), weighted(net)
    function = printed(f, x)
    for path, array in net.state_dict().items():
        assert_array_equal(array, before[path])
    assert_like_engine(function(x), f, [x])


def test_a_leaf_updated_midway():
    def f(x):
        first = x * scale
        scale.data = scale * 10
        return first + x * scale

    scale = Value(2.0)
    assert printed(f, 1.0)(3.0) == (66, (22,))
    assert scale.item() == 2


@pytest.mark.parametrize(
    "f",
    [
        lambda x, s, n: (x * s).sum(),
        lambda x, s, n: (x / n + n * s).sum(),
        lambda x, s, n: tn.where(n > 1, 1.0, 2.0).sum() * s,
        lambda x, s, n: tn.concatenate([x, n]).sum() ** s,
        lambda x, s, n: tn.clip(x, s, 9.0).sum(),
        lambda x, s, n: (x - (x - x * x) - -x / (x / 3) + (-2.0) ** n + (-x) ** 2 + (x**2) ** 3).sum(),
        lambda x, s, n: (x * (((x > 1) == (n > 1)) | ~(x < 2) & (n < 3))).sum(),
        lambda x, s, n: s,
        lambda x, s, n: Value(3.0),
        lambda x, s, n: s[None].T.reshape(()) * x[:0].sum(),
        lambda x, s, n: (x * Value(x.detach()) * x.detach()).sum(),
        lambda x, s, n: tn.masked_softmax(x, n > 9).sum() + tn.gelu(x * 30 - 40).sum(),
    ],
)
def test_dtypes_brackets_and_corners(f):
    arguments = [np.float32([0.5, 1.5, 2.5]), 0.75, np.array([1, 2, 3])]
    assert_like_engine(printed(f, *arguments)(*arguments), f, arguments)


def test_nested_and_fixed_arguments():
    def f(layer, x, power):
        return ((layer["w"] * x + layer["b"][0]) ** power).sum()

    layer = {"w": np.array([1.0, 2.0]), "b": [np.array(1.0), np.array(5)]}
    function = printed(f, layer, [1.0, 1.0], 2)
    value, (slopes, dx) = function(layer, [3.0, 4.0], 2)
    assert (value, slopes["w"].tolist(), slopes["b"], dx.tolist()) == (97, [24, 72], [26, None], [8, 36])
    with pytest.raises(AssertionError, match="power = 2"):
        function(layer, [3.0, 4.0], 3)
    with pytest.raises(AssertionError):
        function(layer, [3.0], 2)


def test_another_branch_is_refused():
    function = printed(lambda x: x * 2 if x > 0 else x * 3, 1.0)
    assert function(5.0) == (10, (2,))
    with pytest.raises(AssertionError, match=r"test_source.py:\d+ read"):
        function(-1.0)


def test_a_long_chain():
    def f(x):
        for _ in range(1500):
            x = x + 1
        return x

    assert printed(f, 0.0)(1.0) == (1501, (1,))


OFFSETS = np.arange(100.0)


def _bend(x, sharpness=2.0):
    return np.logaddexp(0, sharpness * x) / sharpness


def custom_ops():
    scale = 3.0

    @tn.op
    def tanh(x: np.ndarray, *, shift=0.0):
        out = scale * _bend(x) + shift
        out[0] += OFFSETS[2]
        return out

    tanh.rule("x")(lambda g, out, x, shift: g * scale * tn.sigmoid(2 * x))
    cube = tn.op(lambda x: x**3)
    cube.rule("x")(lambda g, out, x: g * 3 * x**2)
    square = tn.composite(lambda x: x * x)
    return {"copied": lambda x: tn.tanh(tanh(x, shift=-6.0)), "lambda": cube, "composite": square}


@pytest.mark.parametrize("name", custom_ops())
def test_custom_ops_in_a_clean_interpreter(name, rng):
    f, (example, x) = weighted(custom_ops()[name]), rng.normal(size=(2, 4))
    source = tn.to_source(f, example)
    assert imports(source) == ["import numpy as np"]
    assert_like_engine(run_clean([(source, [x])])[0], f, [x])


def test_the_gradient_is_the_rule_that_was_declared():
    @tn.op
    def scaled(x):
        return math.pi * x

    scaled.rule("x")(lambda g, out, x: g * 7)
    assert printed(scaled, 1.0)(2.0) == (2 * math.pi, (7,))


def typed_at_a_prompt(body):
    forward = loaded(f"import numpy as np\ndef typed(x): return {body}")["typed"]
    op = tn.op(forward)
    op.rule("x")(lambda g, out, x: g * tn.sigmoid(x))
    return weighted(op)


def test_a_forward_without_text_is_followed_or_refused(rng):
    f, (example, x) = (
        typed_at_a_prompt("np.logaddexp(0, x) - np.sort(x.T)[::-1].max() / len(x)"),
        rng.random((2, 4)),
    )
    assert_like_engine(printed(f, example)(x), f, [x])
    with pytest.raises(TypeError, match=r"typed cannot be printed.*Define it in a file"):
        tn.to_source(typed_at_a_prompt("x if x[0] > 0 else -x"), x)


def test_a_rule_that_reads_numbers_is_refused():
    square = tn.op(lambda x: x * x)
    square.rule("x")(lambda g, out, x: g * 2 * x.numpy())
    with pytest.raises(TypeError, match="reads numbers into Python"):
        tn.to_source(square, 1.0)


@pytest.mark.parametrize(
    "name",
    [
        *["np", "lambda", "x", "dx", "loss", "softmax", "value_and_grad", "parameters", "slice", "__debug__"],
        *["", "1", "a b", "\uff58", "w\\", "</script>", '"""', "a\nraise SystemExit", "a\r\x00\u2028\ud800"],
    ],
    ids=ascii,
)
def test_names_stay_text(name, rng):
    w, c = Value([1.0, 2.0], requires_grad=True, name=name), Value([3.0, 4.0], name=name)

    def f(x):
        return (tn.softmax((x * w).named(name)).named(name) * c * x).sum()

    x = rng.normal(size=2)
    source = tn.to_source(f, x)
    assert not any(isinstance(node, ast.Raise) for node in ast.walk(ast.parse(source.encode())))
    assert_like_engine(loaded(source)["value_and_grad"](x), f, [x])


@pytest.mark.parametrize("name", graphs.HOSTILE, ids=ascii)
def test_names_of_ops_modules_and_options_stay_text(name):
    function = printed(lambda y: y * graphs.named(name), 1.0)
    value, (slope,) = function(2.0)
    assert_allclose([value, slope], [12 * np.tanh(1), 6 * np.tanh(1)])


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda x: x, ValueError, r"one number, not shape \(2,\)"),
        (lambda x: x.sum().item(), TypeError, "one Value, not float"),
        (Value(1.0), TypeError, "takes a function"),
        (lambda x: x.sum() * Value(np.zeros(2**22 + 1))[: int(x.size)].sum(), ValueError, "32 MiB"),
    ],
)
def test_mistakes(f, error, message):
    with pytest.raises(error, match=message):
        tn.to_source(f, np.ones(2))
