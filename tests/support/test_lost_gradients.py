"""A gradient that is lost in a conversion or a copy is pointed out. Plotting and logging stay quiet."""

import collections
import logging
import math
import sys
import types
import unittest

import matplotlib.pyplot as plt
import numpy as np
import pytest

import tinygrad_nu as tn
from tinygrad_nu import Value, nn
from tinygrad_nu.nn import functional as F

Y = np.array([1.0, 2.0])


def log_density(x):
    return -0.5 * np.asarray(x) ** 2


def weighted(x, weights):
    scaled = weights / 2
    return (x * scaled).sum()


def through_variables(x):
    density = log_density(x)
    total = density.sum()
    return total + x.sum()


def through_a_list(x):
    terms = []
    for entry in x:
        terms.append(math.exp(entry))
    return sum(terms) + x.sum()


def through_an_array(x):
    filled = np.zeros(2)
    filled[0] = x[0]
    return F.mse_loss(x, filled)


def through_a_parameter(x):
    weights = np.array([x[1], x[0]])
    return weighted(x, weights)


def through_an_attribute(x):
    holder = types.SimpleNamespace()

    def prepare():
        holder.kernel = np.asarray(x)

    prepare()
    return (holder.kernel * x).sum()


def through_a_swap(x):
    a, b = np.asarray(x), Y
    a, b = b, a
    return (x * b).sum() + (x * a).sum()


def into_the_next_iteration(x):
    carry, total = 0.0, x.sum()
    for _ in range(2):
        total = total + carry
        carry = float(total)
    return total


class Meter:
    def __init__(self, first=None):
        self.sum = 0 if first is None else math.exp(first)

    def add(self, value):
        self.sum += math.exp(value)

    def total(self):
        return self.sum

    mean = property(total)


def through_methods(x):
    meter = Meter()
    meter.add(x[0])
    return meter.total() + x.sum()


def through_a_property(x):
    meter = Meter(x[0])
    return meter.mean + x.sum()


def fill(out, value):
    out[0] = math.exp(value)
    return out


def filled_by_a_helper(x):
    filled = np.zeros(1)
    fill(filled, x[0])
    return filled[0] + x.sum()


def filled_by_numpy(x):
    matrix = np.zeros((2, 2))
    np.fill_diagonal(matrix, x)
    return (matrix @ x).sum()


def filled_row_by_row(x):
    matrix = np.zeros((2, 2))
    for row in matrix:
        row[:] = x
    return (matrix * x).sum()


def through_a_large_array(x):
    large = np.zeros(100_000)
    large[1] = x[0]
    return large.sum() + x.sum()


def through_an_alias(x):
    terms = []
    alias = terms
    alias.append(math.exp(x[0]))
    doubled = 2 * terms[0]
    return doubled + x.sum()


def through_a_queue(x):
    waiting = collections.deque()
    waiting.appendleft(math.exp(x[0]))
    return waiting.pop() + x.sum()


def through_nonlocal(x):
    total = 0

    def add(value):
        nonlocal total
        total += math.exp(value)

    add(x[0])
    return total + x.sum()


def through_a_closure(x):
    scale = math.exp(x[0])
    return (lambda: scale * x.sum())()


def through_a_walrus(x):
    return (scale := math.exp(x[0])) > 0 and scale * x.sum()


def through_a_variable_that_is_used_again(x):
    y = np.asarray(x)
    target = y * 2
    y = Y
    return F.mse_loss(x * y, target)


LOSING = [
    through_methods,
    through_a_property,
    filled_by_a_helper,
    lambda x: fill({}, x[0])[0] + x.sum(),
    filled_by_numpy,
    filled_row_by_row,
    through_a_large_array,
    through_an_alias,
    through_a_queue,
    through_nonlocal,
    through_a_closure,
    through_a_walrus,
    through_a_variable_that_is_used_again,
    lambda x: log_density(x).sum() + x.sum(),
    lambda x: np.sum([x[0], x[1]]) * x[0],
    lambda x: math.exp(x[0]) * x[1],
    lambda x: Value(log_density(x)).sum() + x.sum(),
    lambda x: (Value([x[0], x[1]]) * x).sum(),
    lambda x: weighted(x, log_density(x)),
    lambda x: sum(t * x[0] for t in [float(entry) for entry in x]),
    through_variables,
    through_a_swap,
    through_a_list,
    through_an_array,
    through_a_parameter,
    through_an_attribute,
    into_the_next_iteration,
]


def by_backward(f):
    x = Value([0.3, 0.6], requires_grad=True)
    f(x).backward()


@pytest.mark.parametrize("differentiate", [by_backward, lambda f: tn.grad(f)([0.3, 0.6])])
@pytest.mark.parametrize("f", LOSING)
def test_a_conversion_that_flows_back_is_pointed_out(f, differentiate):
    with pytest.warns(RuntimeWarning, match=r"incomplete. At test_lost_gradients.py:\d+ .*\.detach\(\)"):
        differentiate(f)


@pytest.mark.parametrize("transform", [tn.grad, tn.jacobian, tn.hessian, lambda f: lambda x: tn.vjp(f, x)])
def test_a_result_that_is_no_value_at_all(transform):
    with pytest.warns(RuntimeWarning, match="incomplete"):
        transform(lambda x: log_density(x).sum())([0.3, 0.6])


@pytest.mark.peers
def test_scipy():
    from scipy import stats

    with pytest.warns(RuntimeWarning, match="converted to plain numbers"):
        tn.grad(lambda x: stats.norm.logpdf(x).sum() + x.sum())([0.3, 0.6])


PROGRAM = """
import math
def loss(x):
    scale = math.exp(x[0])
    return scale + x.sum()
def logged(x):
    shown = math.exp(x[0])
    half = len(x) / 4
    return half * x.sum()
"""


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("file", ["<stdin>", "/venv/site-packages/model.py"])
def test_code_with_no_source_or_in_an_installed_package(file, monkeypatch):
    monkeypatch.setitem(sys.modules, name := f"model{len(file)}", model := types.ModuleType(name))
    model.__file__ = file
    exec(compile(PROGRAM, file, "exec"), vars(model))
    by_backward(model.logged)
    with pytest.warns(RuntimeWarning, match=r"At (<stdin>|model.py):4 "):
        by_backward(model.loss)


@pytest.mark.filterwarnings("error")
def test_the_cells_of_a_notebook():
    names = {"np": np, "x": Value([0.3, 0.6], requires_grad=True)}
    for cell in ["a = np.asarray(x) * 2", "b = np.ones(2) * 2", "good, bad = (x * b).sum(), (x * a).sum()"]:
        exec(cell, names)
    names["good"].backward()
    with pytest.warns(RuntimeWarning, match="incomplete"):
        names["bad"].backward()


def test_a_callback_may_have_any_name():
    x, found = Value([0.3, 0.6], requires_grad=True), []

    def test_function(row):
        found.append(np.asarray(x) * row)
        return 0

    np.apply_along_axis(test_function, 0, Y)
    with pytest.warns(RuntimeWarning, match="incomplete"):
        (x * found[0]).sum().backward()


@pytest.mark.filterwarnings("error")
def test_a_conversion_ends_with_its_test_though_the_runners_script_goes_on():
    x, found = Value([0.3, 0.6], requires_grad=True), []

    def check():
        found.append(np.asarray(x) * 2)

    unittest.FunctionTestCase(check).debug()
    (x * found[0]).sum().backward()


def test_a_second_loss_on_one_forward_pass():
    h = Value([0.3, 0.6], requires_grad=True) * 1
    h.sum().backward()
    with pytest.warns(RuntimeWarning, match="incomplete"):
        (log_density(h).sum() + h.sum()).backward()


def plotting(x):
    plt.switch_backend("agg")
    (line,) = plt.plot(x * 2)
    plt.close()
    return F.mse_loss(x, Y[::-1]) if line else None


def logging_everything(x):
    history, h = [], tn.tanh(x)
    print(h, f"{h[0]:.3f}", np.asarray(h).mean())
    logging.getLogger(__name__).debug("%f", float(h[0]))
    error = np.abs(np.asarray(h) - Y).mean()
    history.append({"error": error, "loss": float(F.mse_loss(h, Y)), "again": float(F.mse_loss(h, Y * 2))})
    return F.mse_loss(h, Y * 2) * 0.5 if error > 0 else None


def loss_and_metric(x):
    def forward(target):
        accuracy = (np.asarray(x) > target).mean()
        return accuracy, F.mse_loss(x, target * 0.5)

    total = 0.0
    for target in (Y, -Y):
        _, loss = forward(target)
        total = total + 0.5 * loss
    return total


def a_name_used_again(x):
    y = np.asarray(x)
    print(y)
    for y in (Y, -Y):
        loss = F.mse_loss(x, y)
    return loss


def assigned_side_by_side(x):
    target, before = Y * 2, np.array(x)
    print(before)
    return F.mse_loss(x, target)


def beside_the_loss_in_a_dict(x):
    def step():
        loss = F.mse_loss(x, Y)
        return {"loss": loss, "shown": float(loss)}

    out, scale = step(), len(x) / 8
    return out["loss"] / 4 + out["loss"] * 0.5 + x.sum() * scale


def an_attribute_of_another_object(x):
    meter, config = types.SimpleNamespace(), types.SimpleNamespace(scale=Y[0] / 2)
    meter.scale = float(x.sum())
    return x.sum() * config.scale


def labels_and_sizes(x):
    label = np.asarray(x).argmax(keepdims=True)
    size = np.asarray(x).shape[0]
    return F.cross_entropy(x[None], label) / size


class Trainer:
    def __init__(self):
        self.history, self.target = [], Y * 2

    def log(self, value):
        self.history.append(float(value))

    def step(self, x):
        self.log(x.sum())
        target = self.target * 2
        return F.mse_loss(x, self.target) + F.mse_loss(x, target) / len(self.history)


class Sampler(nn.Module):
    def __init__(self):
        self.logs, self.batch = {}, None

    def log(self, name, value):
        self.logs[name] = value

    def sample(self):
        return Y * 2

    def forward(self, x):
        self.logs["mean"] = float(x.mean())
        return x * 2

    def step(self, x):
        self.batch, shown = self.sample(), []
        shown.append(float(F.mse_loss(x, self.batch)))
        self.log("sum", float(x.sum()))
        self.batch = self.sample()
        return F.mse_loss(self(x), self.sample()) + F.mse_loss(x, self.batch)


def evaluation_before_training(x):
    def losses(use):
        return [use(F.mse_loss(x, y)) for y in (Y * 2, Y * 3)]

    print(losses(float))
    return sum(losses(tn.square))


def a_target_printed_beside_it(x):
    shown = float(x.sum())
    target = Y * 2
    print(shown, target)
    return F.mse_loss(x, target)


QUIET = [
    beside_the_loss_in_a_dict,
    an_attribute_of_another_object,
    labels_and_sizes,
    lambda x: Trainer().step(x),
    lambda x: Sampler().step(x),
    evaluation_before_training,
    a_target_printed_beside_it,
    assigned_side_by_side,
    lambda x: (x * x.numpy()).sum() + x[0].item() + np.asarray(x.detach()).sum(),
    lambda x: x[np.argmax(np.asarray(x))],
    lambda x: [float(F.mse_loss(x, y)) for y in (Y, -Y)] and F.mse_loss(x, Y),
    lambda x: tn.no_grad()(log_density)(x).sum() + x.sum(),
    plotting,
    logging_everything,
    loss_and_metric,
    a_name_used_again,
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("f", QUIET)
def test_one_that_does_not_is_not(f):
    for _ in range(2):
        by_backward(f)
        tn.grad(f)([0.3, 0.6])


@pytest.mark.filterwarnings("error")
def test_a_baseline_from_earlier_steps_is_not():
    w, baseline = Value([1.0, 2.0], requires_grad=True), 0.0
    for _ in range(3):
        reward = (w * Y).sum()
        (reward - baseline).backward()
        baseline = 0.9 * baseline + 0.1 * float(reward)


COPIES = {
    ".data": lambda layer, w: setattr(layer.weight, "data", w),
    "computed": lambda layer, w: setattr(layer.weight, "data", w * 2),
    "load_state_dict": lambda layer, w: layer.load_state_dict({"weight": w}),
    "Parameter": lambda layer, w: setattr(layer, "weight", nn.Parameter(w)),
    "frozen": lambda layer, w: setattr(layer.requires_grad_(False).weight, "data", w),
}


@pytest.mark.parametrize("copy", COPIES.values(), ids=COPIES)
def test_weights_copied_into_a_model_under_grad(copy):
    layer = nn.Linear(2, 1, bias=False)

    def loss(w):
        copy(layer, w)
        return layer(Y).sum()

    with pytest.warns(RuntimeWarning, match=r"At test_lost_gradients.py:\d+ .*nn.functional_call"):
        tn.grad(loss)(np.ones((1, 2)))


@pytest.mark.filterwarnings("error")
def test_running_statistics_under_grad_lose_nothing():
    average, norm = nn.Buffer([0.0, 0.0]), nn.BatchNorm1d(2)

    def loss(x):
        average.data = 0.9 * average + 0.1 * x.mean(0)
        return norm(x).sum() + x.sum()

    np.testing.assert_allclose(tn.grad(loss)(np.eye(2)).numpy(), 1, atol=1e-4)


def test_a_loss_that_is_logged_after_its_backward_pass_costs_nothing():
    loss = (Value([1.0], requires_grad=True) * 2).sum()
    loss.backward(keep_inner=False)
    assert float(loss) == 2 and not tn.support.modes.state.conversions
