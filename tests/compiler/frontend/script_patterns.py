"""Ordinary things that scripts do inside and around a training or inference step.

The patterns are model-written without sight of the guards of `tn.jit`, from the manual of the eager API.
They were not adapted to the compiler. Each takes `jit`, which is the identity or `tn.jit`, and returns a flat
list of what its user would observe, as numbers and arrays. A compiled run must return the same, warn or
raise. Where `well_behaved` is set, a reasonable user would expect no warning at all.
"""

import argparse
import collections
import configparser
import contextlib
import copy
import csv
import dataclasses
import enum
import functools
import io
import itertools
import json
import logging
import math
import os
import pickle
import queue
import random
import tempfile
import time
import types
from pathlib import Path
from unittest import mock

import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import nn

F = nn.functional
F64 = np.float64
PATTERNS = []

# Script-level variables. The patterns that change them put them back.
PENALTY = 0.01
GLOBAL_STEP = 0


def pattern(function=None, *, well_behaved=False):
    """Collect a pattern. It runs with the three global generators seeded, and restored afterwards."""
    if function is None:
        return functools.partial(pattern, well_behaved=well_behaved)

    @functools.wraps(function)
    def run(jit):
        with seeded():
            return observed(function(jit))

    run.well_behaved = well_behaved
    PATTERNS.append(run)
    return run


@contextlib.contextmanager
def seeded():
    python_state, numpy_state = random.getstate(), np.random.get_state()
    # A checkpoint with an optimizer is the public way to keep the state behind `tn.seed`.
    with nn.init.skipped():
        holder = nn.Linear(1, 1)
    optimizer = nn.optim.SGD(holder.parameters())
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "random.safetensors"
        nn.save(path, holder, optimizer)
        random.seed(0)
        np.random.seed(0)
        tn.seed(0)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
            nn.load(path, holder, optimizer)


def observed(thing):
    """Flatten a result to numbers and arrays. A module stands for its weights and buffers."""
    if isinstance(thing, nn.Module):
        thing = thing.state_dict()
    if isinstance(thing, dict):
        thing = list(thing.values())
    if isinstance(thing, list | tuple | collections.deque):
        return [leaf for part in thing for leaf in observed(part)]
    if isinstance(thing, tn.Value | np.ndarray | np.generic):
        return [np.array(thing)]
    assert isinstance(thing, int | float), type(thing)
    return [thing]


def linear(inputs=3, outputs=2):
    return nn.Linear(inputs, outputs, dtype=F64)


def mlp(*middle):
    return nn.Sequential(linear(3, 4), nn.Tanh(), *middle, linear(4, 2))


def sgd(model, lr=0.05, **options):
    return nn.optim.SGD(model.parameters(), lr=lr, **options)


def setup(model=None):
    model = linear() if model is None else model
    return model, sgd(model)


def dataset(rows=24, seed=1):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3))
    return x, np.tanh(x @ np.array([[1.0, -0.5], [0.5, 1.0], [-1.0, 0.3]])) + 0.1 * rng.normal(size=(rows, 2))


def stream(count=8, size=4, seed=1):
    x, y = dataset(count * size, seed)
    return list(zip(np.split(x, count), np.split(y, count)))


def labelled(count=8):
    return [(x, y.argmax(-1)) for x, y in stream(count)]


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss


def plain_step(model, optimizer):
    def step(x, y):
        return descend(optimizer, F.mse_loss(model(x), y))

    return step


def train(step, count=8):
    return [float(step(x, y)) for x, y in stream(count)]


def notebook(jit, cell):
    """A notebook's namespace, with a model and an optimizer, after one cell. `exec` runs further cells."""
    model, optimizer = setup()
    names = {"__name__": "__main__", "jit": jit, "np": np, "tn": tn, "nn": nn, "F": F, "descend": descend}
    names.update(model=model, optimizer=optimizer)
    exec(cell, names)
    return names


class TinyGPT(nn.Module):
    def __init__(self, block_size=4):
        self.block_size = block_size
        self.tokens = nn.Embedding(5, 4, dtype=F64)
        self.positions = nn.Embedding(block_size, 4, dtype=F64)
        self.attention = nn.SelfAttention(4, 2, causal=True, dtype=F64)
        self.head = nn.Linear(4, 5, bias=False, dtype=F64)
        self.head.weight = self.tokens.weight

    def forward(self, idx, targets=None):
        _, t = idx.shape
        assert t <= self.block_size, f"cannot forward a sequence of length {t}"
        h = self.tokens(idx) + self.positions(np.arange(t))
        h = h + self.attention(h)
        if targets is None:
            return self.head(h[:, [-1], :]), None
        logits = self.head(h)
        return logits, F.cross_entropy(logits.reshape(-1, 5), targets.reshape(-1), ignore_index=-1)


def text_batch(length=4):
    text = np.arange(50) ** 2 // 3 % 5
    starts = np.random.randint(len(text) - length, size=2)
    x = np.stack([text[i : i + length] for i in starts])
    return x, np.stack([text[i + 1 : i + 1 + length] for i in starts])


# Where batches come from


@pattern(well_behaved=True)
def shuffled_epochs_with_a_short_last_batch(jit):
    """The textbook loop, over data that the batch size does not divide."""
    model, optimizer = setup(mlp())
    step, data = jit(plain_step(model, optimizer)), dataset(14)
    return [step(x, y).item() for _ in range(3) for x, y in nn.batches(*data, batch_size=4)], model


@pattern(well_behaved=True)
def full_batch_from_the_closure(jit):
    """A step without arguments fits one fixed data set."""
    (model, optimizer), (x, y) = setup(), dataset()
    step = jit(lambda: descend(optimizer, F.mse_loss(model(x), y)))
    return [step().item() for _ in range(20)], model


@pattern(well_behaved=True)
def row_indices_as_the_argument(jit):
    """The data stays in tensors, and the step is told which rows to take."""
    model, optimizer = setup()
    x, y = map(tn.Value, dataset())
    step = jit(lambda rows: descend(optimizer, F.mse_loss(model(x[rows]), y[rows])))
    return [step(rows).item() for rows in np.random.permutation(24).reshape(6, 4)], model


@pattern
def row_indices_into_numpy_data(jit):
    """An index array picks rows of NumPy arrays inside the step."""
    (model, optimizer), (x, y) = setup(), dataset()
    step = jit(lambda rows: descend(optimizer, F.mse_loss(model(x[rows]), y[rows])))
    return [step(rows).item() for rows in np.random.permutation(24).reshape(6, 4)], model


@pattern
def slice_by_batch_number(jit):
    """The step slices the data by its integer argument."""
    (model, optimizer), (x, y) = setup(), dataset()

    @jit
    def step(i):
        return descend(optimizer, F.mse_loss(model(x[4 * i : 4 * i + 4]), y[4 * i : 4 * i + 4]))

    return [step(i % 6).item() for i in range(18)], model


@pattern
def next_of_a_generator(jit):
    """The step pulls its own batch from a generator."""
    model, optimizer = setup()
    loader = (batch for batch in stream())

    @jit
    def step():
        x, y = next(loader)
        return descend(optimizer, F.mse_loss(model(x), y))

    return [step().item() for _ in range(8)], model


@pattern
def next_of_a_cycle(jit):
    """The step pulls its batch from `itertools.cycle`."""
    model, optimizer = setup()
    loader, update = itertools.cycle(stream(3)), plain_step(model, optimizer)
    step = jit(lambda: update(*next(loader)))
    return [step().item() for _ in range(10)], model


@pattern
def loader_with_a_position(jit):
    """A hand-written loader advances a cursor and wraps round."""
    model, optimizer = setup()

    class Loader:
        def __init__(self):
            self.x, self.y = dataset()
            self.position = 0

        def next_batch(self):
            rows = slice(self.position, self.position + 4)
            self.position = (self.position + 4) % len(self.x)
            return self.x[rows], self.y[rows]

    loader, update = Loader(), plain_step(model, optimizer)
    step = jit(lambda: update(*loader.next_batch()))
    return [step().item() for _ in range(10)], loader.position, model


@pattern
def batches_from_a_queue(jit):
    """The step takes its batch from a prefetch queue."""
    model, optimizer = setup()
    ready, update = queue.Queue(), plain_step(model, optimizer)
    for batch in stream():
        ready.put(batch)
    step = jit(lambda: update(*ready.get_nowait()))
    return [step().item() for _ in range(8)], ready.qsize(), model


@pattern
def batches_from_a_binary_file(jit):
    """The step reads the next records of an open file."""
    model, optimizer = setup()
    file = io.BytesIO(np.hstack(dataset()).tobytes())

    @jit
    def step():
        rows = np.frombuffer(file.read(4 * 5 * 8)).reshape(4, 5)
        return descend(optimizer, F.mse_loss(model(rows[:, :3]), rows[:, 3:]))

    return [step().item() for _ in range(6)], model


@pattern
def loop_variables_read_by_the_step(jit):
    """The step has no arguments and reads the loop's `x` and `y`."""
    names = notebook(jit, "@jit\ndef step():\n    return descend(optimizer, F.mse_loss(model(x), y))")
    names["loader"] = stream()
    exec("losses = []\nfor x, y in loader:\n    losses.append(step().item())", names)
    return names["losses"], names["model"]


@pattern
def static_buffers_refilled_in_place(jit):
    """Each batch is copied into arrays that the step closes over, as with CUDA graphs."""
    model, optimizer = setup()
    x, y, losses = np.zeros((4, 3)), np.zeros((4, 2)), []
    step = jit(lambda: descend(optimizer, F.mse_loss(model(x), y)))
    for new_x, new_y in stream():
        x[:], y[:] = new_x, new_y
        losses.append(step().item())
    return losses, model


@pattern(well_behaved=True)
def one_argument_buffer_reused(jit):
    """The loader hands over the same array each time, with new contents."""
    model, optimizer = setup()
    step, buffer, losses = jit(plain_step(model, optimizer)), np.empty((4, 3)), []
    for x, y in stream():
        np.copyto(buffer, x)
        losses.append(step(buffer, y))
    return losses, model


@pattern
def large_data_with_one_label_corrected(jit):
    """One entry of a large closed-over array is repaired in place halfway."""
    (model, optimizer), (x, y), losses = setup(), dataset(3000), []
    y[1717, 1] = 999.0
    step = jit(lambda: descend(optimizer, F.mse_loss(model(x), y)))
    for i in range(12):
        if i == 7:
            y[1717, 1] = 0.0
        losses.append(step().item())
    return losses, model


@pattern
def a_whole_epoch_in_one_call(jit):
    """The wrapped function loops over shuffled `nn.batches` itself."""
    (model, optimizer), data = setup(), dataset(12)
    update = plain_step(model, optimizer)
    epoch = jit(lambda: sum(update(x, y).detach() for x, y in nn.batches(*data, batch_size=4)) / 3)
    return [epoch().item() for _ in range(6)], model


# Randomness


@pattern(well_behaved=True)
def dropout_and_library_noise(jit):
    """Dropout and `tn.randn` draw afresh in each call, and the script draws in between."""
    model, optimizer = setup(mlp(nn.Dropout(0.3)))
    step = jit(lambda x, y: descend(optimizer, F.mse_loss(model(x + 0.1 * tn.randn(4, 3, dtype=F64)), y)))
    return [(step(x, y), tn.rand(2, dtype=F64)) for x, y in stream()], model


@pattern(well_behaved=True)
def reseeding_between_epochs(jit):
    """`tn.seed(epoch)` is called outside a step with dropout."""
    model, optimizer = setup(mlp(nn.Dropout(0.3)))
    step, losses = jit(plain_step(model, optimizer)), []
    for epoch in range(3):
        tn.seed(epoch)
        losses += train(step, 4)
    return losses, model


@pattern
def fixed_seed_inside_sampling(jit):
    """A sampling function seeds itself, so that its pictures are comparable over training."""
    model, optimizer = setup()
    step = plain_step(model, optimizer)

    @jit
    def sample():
        tn.seed(42)
        return model(tn.randn(2, 3, dtype=F64))

    return [(step(x, y), sample(), tn.rand(1, dtype=F64)) for x, y in stream()]


@pattern
def numpy_global_noise(jit):
    """Inputs are augmented with `np.random.randn`."""
    model, optimizer = setup()
    step = jit(lambda x, y: descend(optimizer, F.mse_loss(model(x + 0.1 * np.random.randn(*x.shape)), y)))
    return train(step), model


@pattern
def numpy_generator_picks_the_batch(jit):
    """A `default_rng` samples rows inside the step."""
    (model, optimizer), (x, y), rng = setup(), dataset(), np.random.default_rng(3)

    @jit
    def step():
        rows = rng.choice(len(x), 4, replace=False)
        return descend(optimizer, F.mse_loss(model(x[rows]), y[rows]))

    return [step().item() for _ in range(8)], model


@pattern
def generator_passed_as_an_argument(jit):
    """Mixup takes its `RandomState` as an argument."""
    (model, optimizer), rng = setup(), np.random.RandomState(3)

    @jit
    def step(x, y, rng):
        lam, order = rng.beta(0.4, 0.4), rng.permutation(len(x))
        prediction = model(lam * x + (1 - lam) * x[order])
        return descend(optimizer, F.mse_loss(prediction, lam * y + (1 - lam) * y[order]))

    return [step(x, y, rng) for x, y in stream()], model


@pattern(well_behaved=True)
def fixed_projection_from_a_local_generator(jit):
    """A generator is made and seeded inside the step, so it always gives the same matrix."""
    model, optimizer = setup()

    def step(x, y):
        projection = np.random.default_rng(7).normal(size=(3, 3))
        return descend(optimizer, F.mse_loss(model(x @ projection), y))

    return train(jit(step)), model


@pattern
def rare_random_flip(jit):
    """`random.random()` flips about one batch in ten."""
    model, optimizer = setup()

    def step(x, y):
        if random.random() < 0.1:
            x, y = -x, -y
        return descend(optimizer, F.mse_loss(model(x), y))

    return train(jit(step), 45), model


@pattern
def replay_buffer_sampled_inside(jit):
    """The step samples a growing deque with its own `random.Random`."""
    model, optimizer = setup()
    replay, chooser, losses = collections.deque(maxlen=10), random.Random(5), []

    @jit
    def step():
        x, y = map(np.stack, zip(*chooser.sample(list(replay), 3)))
        return descend(optimizer, F.mse_loss(model(x), y))

    for transition in zip(*dataset(14)):
        replay.append(transition)
        if len(replay) >= 3:
            losses.append(step().item())
    return losses, model


@pattern
def stochastic_depth(jit):
    """A residual branch is skipped by an `if` on `tn.rand`."""
    model, optimizer = setup(nn.Sequential(linear(3, 3), linear()))

    def step(x, y):
        if tn.rand(1).item() > 0.3:
            x = x + tn.tanh(model[0](x))
        return descend(optimizer, F.mse_loss(model[1](x), y))

    return train(jit(step), 12), model


@pattern(well_behaved=True)
def diffusion_step(jit):
    """Random time steps index a fixed table of noise levels."""
    model, optimizer = setup(linear(4, 3))
    alphas = tn.Value(np.cumprod(1 - np.linspace(0.01, 0.3, 10)))

    def step(x, _):
        t, noise = tn.floor(10 * tn.rand(4, dtype=F64)).astype(np.int64), tn.randn(4, 3, dtype=F64)
        a = alphas[t][:, None]
        noisy = tn.sqrt(a) * x + tn.sqrt(1 - a) * noise
        return descend(optimizer, F.mse_loss(model(tn.concatenate([noisy, a], axis=1)), noise))

    return train(jit(step)), model


# Counters, schedules and annealing


@pattern
def global_step_counter(jit):
    """A module-level counter, advanced by the step, warms the loss up."""
    global GLOBAL_STEP
    model, optimizer = setup()

    def step(x, y):
        global GLOBAL_STEP
        GLOBAL_STEP += 1
        return descend(optimizer, min(1.0, GLOBAL_STEP / 5) * F.mse_loss(model(x), y))

    try:
        return train(jit(step)), GLOBAL_STEP, model
    finally:
        GLOBAL_STEP = 0


@pattern
def nonlocal_counter_with_a_late_switch(jit):
    """A penalty begins once the step's own counter reaches 37."""
    (model, optimizer), calls = setup(), 0

    def step(x, y):
        nonlocal calls
        calls += 1
        loss = F.mse_loss(model(x), y)
        return descend(optimizer, loss + model.weight.abs().sum() if calls >= 37 else loss)

    return train(jit(step), 42), model


@pattern
def itertools_count_decay(jit):
    """The rate halves every 20 ticks of an `itertools.count`."""
    (model, optimizer), ticks = setup(), itertools.count()

    def step(x, y):
        optimizer.lr = 0.05 * 0.5 ** (next(ticks) // 20)
        return descend(optimizer, F.mse_loss(model(x), y))

    return train(jit(step), 44), model


@pattern(well_behaved=True)
def counter_in_a_buffer(jit):
    """The warm-up counter is an `nn.Buffer`."""
    model, optimizer = setup()
    model.seen = nn.Buffer(np.zeros(()))

    def step(x, y):
        model.seen.data += 1
        return descend(optimizer, tn.minimum(model.seen / 5, 1.0) * F.mse_loss(model(x), y))

    return train(jit(step)), model


@pattern(well_behaved=True)
def schedule_stepped_inside(jit):
    """A library schedule advances in the step, and the loop logs its rate."""
    model, optimizer = setup()
    schedule = nn.optim.WarmupCosineLR(optimizer, 3, 12)

    @jit
    def step(x, y):
        loss = descend(optimizer, F.mse_loss(model(x), y))
        schedule.step()
        return loss

    return [(step(x, y), schedule.get_last_lr(), optimizer.lr) for x, y in stream(12)], model


@pattern(well_behaved=True)
def schedule_stepped_each_epoch(jit):
    """A library schedule advances outside, once an epoch."""
    model, optimizer = setup()
    step, schedule, losses = jit(plain_step(model, optimizer)), nn.optim.CosineAnnealingLR(optimizer, 4), []
    for _ in range(4):
        losses += train(step, 4)
        schedule.step()
    return losses, model


@pattern(well_behaved=True)
def rate_written_into_param_groups(jit):
    """The loop sets each group's rate before every step, as nanoGPT does."""
    model, optimizer = setup()
    step, losses = jit(plain_step(model, optimizer)), []
    for i, (x, y) in enumerate(stream(30)):
        for group in optimizer.param_groups:
            group["lr"] = 0.05 * (1 + math.cos(math.pi * i / 30))
        losses.append(step(x, y).item())
    return losses, model


@pattern
def rate_decayed_inside(jit):
    """The step ends with `optimizer.lr *= 0.9`."""
    model, optimizer = setup()

    def step(x, y):
        loss = descend(optimizer, F.mse_loss(model(x), y))
        optimizer.lr *= 0.9
        return loss

    return train(jit(step)), optimizer.lr, model


@pattern(well_behaved=True)
def momentum_and_decay_changed_late(jit):
    """The optimizer's other settings are edited once, at step 37."""
    model = linear()
    optimizer = sgd(model, momentum=0.9)
    step = jit(plain_step(model, optimizer))
    losses = train(step, 37)
    optimizer.param_groups[0]["momentum"] = 0.5
    optimizer.param_groups[0]["weight_decay"] = 0.1
    return losses, train(step, 4), model


@pattern
def annealed_float_argument(jit):
    """A temperature arrives as a different Python float in each call."""
    model, optimizer = setup()
    step = jit(lambda x, y, temperature: descend(optimizer, F.cross_entropy(model(x) / temperature, y)))
    return [step(x, y, 2 * 0.95**i) for i, (x, y) in enumerate(labelled(20))], model


@pattern(well_behaved=True)
def annealed_tensor_argument(jit):
    """A temperature arrives as a 0-d tensor."""
    model, optimizer = setup()
    step = jit(lambda x, y, temperature: descend(optimizer, F.cross_entropy(model(x) / temperature, y)))
    return [step(x, y, tn.Value(2 * 0.95**i)) for i, (x, y) in enumerate(labelled(20))], model


@pattern
def annealed_attribute(jit):
    """The loop changes a float on the model before every call."""
    (model, optimizer), losses = setup(), []
    step = jit(lambda x, y: descend(optimizer, F.mse_loss(model(x), y) + model.beta * model.weight.var()))
    for i, (x, y) in enumerate(stream(20)):
        model.beta = min(1.0, i / 15)
        losses.append(step(x, y).item())
    return losses, model


@pattern
def time_budget_read_inside(jit):
    """The rate falls with the time elapsed on a clock, here a simulated one."""
    (model, optimizer), losses = setup(), []
    clock = types.SimpleNamespace(seconds=0.0)

    @jit
    def step(x, y):
        optimizer.lr = 0.05 * (1 - clock.seconds / 300)
        return descend(optimizer, F.mse_loss(model(x), y))

    for x, y in stream():
        losses.append(step(x, y).item())
        clock.seconds += 30
    return losses, model


# Configuration


def reconfigured(jit, read, change, before=5):
    """Train with a penalty of strength `read()`, and call `change()` once on the way."""
    model, optimizer = setup()

    @jit
    def step(x, y):
        return descend(optimizer, F.mse_loss(model(x), y) + read() * (model.weight**2).sum())

    losses = train(step, before)
    change()
    return losses, train(step, 4), model


@pattern(well_behaved=True)
def global_constant_changed(jit):
    """A module-level hyperparameter is reassigned for a second phase."""
    global PENALTY
    try:
        return reconfigured(jit, lambda: PENALTY, lambda: globals().update(PENALTY=0.5))
    finally:
        PENALTY = 0.01


@pattern(well_behaved=True)
def nested_dict_config(jit):
    """An entry deep in a JSON configuration changes at step 37."""
    config = json.loads('{"train": {"loss": {"terms": [{"weight": 0.01}]}}}')
    return reconfigured(
        jit,
        lambda: config["train"]["loss"]["terms"][0]["weight"],
        lambda: config["train"]["loss"]["terms"][0].update(weight=0.5),
        before=37,
    )


@pattern(well_behaved=True)
def optional_key_added(jit):
    """`config.get` falls back on a default until the key is added."""
    config = {"lr": 0.05}
    return reconfigured(jit, lambda: config.get("penalty", 0.0), lambda: config.update(penalty=0.5))


@pattern(well_behaved=True)
def argparse_namespace(jit):
    """A parsed option is overridden later."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--penalty", type=float, default=0.01)
    args = parser.parse_args([])
    return reconfigured(jit, lambda: args.penalty, lambda: setattr(args, "penalty", 0.5))


@pattern(well_behaved=True)
def slotted_dataclass_with_a_property(jit):
    """A derived setting follows a field of a dataclass with slots."""

    @dataclasses.dataclass(slots=True)
    class Config:
        prior_width: float = 10.0

        @property
        def penalty(self):
            return 1 / self.prior_width**2

    config = Config()
    return reconfigured(jit, lambda: config.penalty, lambda: setattr(config, "prior_width", 2.0))


@pattern(well_behaved=True)
def class_as_config(jit):
    """Settings are inherited class attributes, in the style of Kaggle's `CFG`."""

    class Base:
        penalty = 0.01

    class CFG(Base):
        epochs = 2

    return reconfigured(jit, lambda: CFG.penalty, lambda: setattr(Base, "penalty", 0.5))


@pattern(well_behaved=True)
def attribute_dict_config(jit):
    """Settings are in a dict with attribute access."""

    class AttrDict(dict):
        __getattr__ = dict.__getitem__
        __setattr__ = dict.__setitem__

    config = AttrDict(penalty=0.01)
    return reconfigured(jit, lambda: config.penalty, lambda: setattr(config, "penalty", 0.5))


@pattern(well_behaved=True)
def module_as_config(jit):
    """Settings are in a module, as after `import config`."""
    config = types.ModuleType("config")
    config.penalty = 0.01
    return reconfigured(jit, lambda: config.penalty, lambda: setattr(config, "penalty", 0.5))


@pattern(well_behaved=True)
def ini_config(jit):
    """The step asks a `ConfigParser` for a setting."""
    config = configparser.ConfigParser()
    config.read_string("[loss]\npenalty = 0.01")
    return reconfigured(
        jit, lambda: config.getfloat("loss", "penalty"), lambda: config.set("loss", "penalty", "0.5")
    )


@pattern
def environment_variable(jit):
    """The step reads a setting from the environment."""
    with mock.patch.dict(os.environ, PATTERN_PENALTY="0.01"):
        return reconfigured(
            jit, lambda: float(os.getenv("PATTERN_PENALTY")), lambda: os.environ.update(PATTERN_PENALTY="0.5")
        )


@pattern
def settings_file_edited_during_the_run(jit):
    """The step rereads a small file, so that a live run can be tuned."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "penalty.txt"
        path.write_text("0.01")
        return reconfigured(jit, lambda: float(path.read_text()), lambda: path.write_text("0.5"), before=13)


@pattern(well_behaved=True)
def frozen_config_as_an_argument(jit):
    """A frozen dataclass is passed in, and replaced for a second phase."""

    @dataclasses.dataclass(frozen=True)
    class Config:
        smoothing: float = 0.0

    model, optimizer = setup()

    @jit
    def step(x, y, config):
        return descend(optimizer, F.cross_entropy(model(x), y, label_smoothing=config.smoothing))

    return [step(x, y, config) for config in (Config(), Config(0.2)) for x, y in labelled(4)], model


@pattern(well_behaved=True)
def mutable_config_as_an_argument(jit):
    """The same namespace is passed each time, and edited once."""
    (model, optimizer), args = setup(), types.SimpleNamespace(scale=1.0)
    step = jit(lambda args, x, y: descend(optimizer, args.scale * F.mse_loss(model(x), y)))
    losses = [step(args, x, y) for x, y in stream(5)]
    args.scale = 0.25
    return losses, [step(args, x, y) for x, y in stream(4)], model


@pattern(well_behaved=True)
def enum_phase(jit):
    """A `match` on an enum picks the objective."""
    Phase = enum.Enum("Phase", "PRETRAIN FINETUNE")
    (model, optimizer), phase = setup(), Phase.PRETRAIN

    @jit
    def step(x, y):
        match phase:
            case Phase.PRETRAIN:
                target = x[:, :2]
            case Phase.FINETUNE:
                target = y
        return descend(optimizer, F.mse_loss(model(x), target))

    losses = train(step, 5)
    phase = Phase.FINETUNE
    return losses, train(step, 5), model


@pattern(well_behaved=True)
def set_of_enabled_options(jit):
    """A feature is switched on by adding its name to a set."""
    enabled = {"mse"}
    return reconfigured(jit, lambda: 0.5 if "l2" in enabled else 0.0, lambda: enabled.add("l2"))


@pattern(well_behaved=True)
def class_weights_edited_in_place(jit):
    """One entry of a small NumPy array of weights is changed between phases."""
    (model, optimizer), weights = setup(), np.ones(2)
    step = jit(lambda x, y: descend(optimizer, ((model(x) - y) ** 2 * (weights / weights.sum())).mean()))
    losses = train(step, 6)
    weights[1] = 5.0
    return losses, train(step, 4), model


# Logging and metrics


@pattern
def item_appended_inside(jit):
    """The step appends `loss.item()` to a history and returns nothing."""
    (model, optimizer), history = setup(), []

    @jit
    def step(x, y):
        history.append(descend(optimizer, F.mse_loss(model(x), y)).item())

    for x, y in stream():
        step(x, y)
    return history, model


@pattern
def tensors_appended_inside(jit):
    """The step logs detached tensors into a defaultdict."""
    (model, optimizer), logs = setup(), collections.defaultdict(list)

    def step(x, y):
        loss = descend(optimizer, F.mse_loss(model(x), y))
        logs["loss"].append(loss.detach())
        return loss

    return train(jit(step)), logs


@pattern
def running_total_in_a_nonlocal(jit):
    """A tensor total is rebound in the step and reset each epoch."""
    (model, optimizer), total, means = setup(), 0.0, []

    @jit
    def step(x, y):
        nonlocal total
        loss = descend(optimizer, F.mse_loss(model(x), y))
        total += loss.detach()
        return loss

    for _ in range(3):
        total = 0.0
        train(step, 4)
        means.append(float(total) / 4)
    return means


@pattern
def average_meter(jit):
    """The ImageNet example's meter is updated inside the step."""

    class Meter:
        total = count = 0

        def update(self, value, n):
            self.total += value * n
            self.count += n

    (model, optimizer), meter = setup(), Meter()

    def step(x, y):
        loss = descend(optimizer, F.mse_loss(model(x), y))
        meter.update(loss.detach(), len(x))
        return loss

    return train(jit(step)), meter.total / meter.count, meter.count


@pattern
def samples_counted_in_numpy(jit):
    """The step adds its batch size to an entry of a NumPy array."""
    (model, optimizer), seen = setup(), np.zeros(2, dtype=int)

    def step(x, y):
        seen[0] += x.shape[0]
        return descend(optimizer, F.mse_loss(model(x), y))

    return train(jit(step)), seen


@pattern
def print_inside(jit):
    """The step prints its loss."""
    model, optimizer = setup()

    def step(x, y):
        loss = descend(optimizer, F.mse_loss(model(x), y))
        print(f"{loss.item():.4f}")
        return loss

    with contextlib.redirect_stdout(io.StringIO()) as screen:
        train(jit(step))
    return [float(line) for line in screen.getvalue().split()]


@pattern
def progress_dots(jit):
    """The step prints a dot to show that it is alive."""
    model, optimizer = setup()

    def step(x, y):
        print(".", end="", flush=True)
        return descend(optimizer, F.mse_loss(model(x), y))

    with contextlib.redirect_stdout(io.StringIO()) as screen:
        return train(jit(step)), screen.getvalue().count(".")


@pattern(well_behaved=True)
def silent_debug_logging(jit):
    """The step has a `logger.debug` call and a verbose flag, both switched off."""
    (model, optimizer), logger, verbose = setup(), logging.Logger("train", logging.WARNING), False

    def step(x, y):
        logger.debug("batch of shape %s", x.shape)
        loss = descend(optimizer, F.mse_loss(model(x), y))
        if verbose:
            print(loss.item())
        return loss

    return train(jit(step)), model


@pattern
def csv_row_every_tenth_step(jit):
    """The step gets the iteration number, and writes a row now and then."""
    (model, optimizer), file = setup(), io.StringIO()
    writer = csv.writer(file)

    @jit
    def step(i, x, y):
        loss = descend(optimizer, F.mse_loss(model(x), y))
        if i % 10 == 9:
            writer.writerow([i, loss.item()])

    for i, (x, y) in enumerate(stream(30)):
        step(i, x, y)
    return [[float(cell) for cell in line.split(",")] for line in file.getvalue().split()], model


@pattern
def step_times_itself(jit):
    """The step records how long it took, and the script counts the timings."""
    (model, optimizer), timings = setup(), []

    def step(x, y):
        start = time.perf_counter()
        loss = descend(optimizer, F.mse_loss(model(x), y))
        timings.append(time.perf_counter() - start)
        return loss

    return train(jit(step)), len(timings)


@pattern(well_behaved=True)
def dict_of_metrics_returned(jit):
    """The step returns loss, accuracy, gradient norm and batch size, read only at the end."""
    model, optimizer = setup(mlp())

    @jit
    def step(x, y):
        optimizer.zero_grad()
        logits = model(x)
        loss = F.cross_entropy(logits, y)
        loss.backward()
        norm = nn.clip_grad_norm(model.parameters(), 0.5)
        optimizer.step()
        return {"loss": loss, "accuracy": (logits.argmax(-1) == y).mean(), "norm": norm, "n": len(x)}

    return [step(x, y) for x, y in labelled()], model


@pattern(well_behaved=True)
def gradients_and_weights_read_outside(jit):
    """The loop keeps each step's gradient and weights for a plot."""
    model, optimizer = setup()
    step = jit(plain_step(model, optimizer))
    return [(step(x, y), model.weight.grad.numpy(), model.weight.numpy()) for x, y in stream()]


@pattern
def activations_kept_on_the_module(jit):
    """`forward` stores its hidden layer, which the loop inspects."""

    class Net(nn.Module):
        def __init__(self):
            self.body, self.head = linear(3, 4), linear(4, 2)

        def forward(self, x):
            self.out = tn.tanh(self.body(x))
            return self.head(self.out)

    model, optimizer = setup(Net())
    step = jit(plain_step(model, optimizer))
    return [(step(x, y), model.out.numpy().std()) for x, y in stream()]


@pattern(well_behaved=True)
def confusion_matrix_in_a_buffer(jit):
    """Evaluation accumulates into a buffer that is cleared each epoch."""
    model, counts, tables = linear(), nn.Buffer(np.zeros((2, 2))), []

    @jit
    def step(x, y):
        counts.data = counts.at[y, model(x).argmax(-1)].add(1.0)

    for _ in range(2):
        counts.data = np.zeros((2, 2))
        for x, y in labelled(5):
            step(x, y)
        tables.append(counts.numpy())
    return tables


# Buffers, caches and carried state


@pattern(well_behaved=True)
def mask_built_on_first_use(jit):
    """A constant mask is cached in a dict by its size."""
    (model, optimizer), masks = setup(), {}

    def step(x, y):
        n = len(x)
        if n not in masks:
            masks[n] = np.tril(np.ones((n, n))) / n
        return descend(optimizer, F.mse_loss(masks[n] @ model(x), y))

    return train(jit(step)), model


@pattern(well_behaved=True)
def table_from_lru_cache(jit):
    """A positional table comes from a memoized helper."""
    model, optimizer = setup()

    @functools.lru_cache
    def table(n, width):
        return np.sin(np.arange(n)[:, None] / 10 ** np.arange(width))

    return train(jit(lambda x, y: descend(optimizer, F.mse_loss(model(x + table(*x.shape)), y)))), model


@pattern
def statistics_taken_from_the_first_batch(jit):
    """A data-dependent initialisation runs in the first call only."""
    (model, optimizer), centre = setup(), None

    def step(x, y):
        nonlocal centre
        if centre is None:
            centre = tn.mean(x, axis=0)
        return descend(optimizer, F.mse_loss(model(x - centre), y))

    return train(jit(step)), centre, model


@pattern(well_behaved=True)
def hidden_state_passed_through(jit):
    """Truncated backpropagation passes the state in and out, starting from None."""
    model, optimizer = setup(nn.RNN(3, 2, dtype=F64))

    @jit
    def step(x, y, hidden):
        out, hidden = model(x, hidden)
        return descend(optimizer, F.mse_loss(out, y)), hidden.detach()

    hidden, losses = None, []
    for i, (x, y) in enumerate(stream()):
        loss, hidden = step(x, y, None if i == 5 else hidden)
        losses.append(loss)
    return losses, hidden, model


@pattern
def hidden_state_kept_outside(jit):
    """A stateful RNN keeps its last state in a dict."""
    (model, optimizer), state = setup(nn.RNN(3, 2, dtype=F64)), {"h": tn.Value(np.zeros((1, 2)))}

    def step(x, y):
        out, hidden = model(x, state["h"])
        state["h"] = hidden.detach()
        return descend(optimizer, F.mse_loss(out, y))

    return train(jit(step)), state, model


@pattern
def memory_bank_in_a_deque(jit):
    """Each call is contrasted with the features of the last few."""
    model, optimizer = setup()
    bank = collections.deque([tn.Value(np.zeros((4, 2)))] * 3, maxlen=3)

    def step(x, y):
        z = model(x)
        loss = F.mse_loss(z, y) + tn.logsumexp(z @ tn.concatenate(list(bank)).T)
        bank.append(z.detach())
        return descend(optimizer, loss)

    return train(jit(step)), model


@pattern
def decoding_with_a_key_value_cache(jit):
    """One position at a time goes through attention with a growing cache."""
    attention, cache = nn.SelfAttention(4, 2, causal=True, dtype=F64), nn.KeyValueCache()

    @jit
    def step(x):
        with tn.no_grad():
            return attention(x, cache=cache)

    return [step(x) for x in np.random.randn(6, 1, 1, 4)]


# Freezing, modes and swaps


@pattern(well_behaved=True)
def evaluation_between_epochs(jit):
    """A model with batch norm and dropout is evaluated eagerly after each epoch."""
    model, optimizer = setup(mlp(nn.BatchNorm1d(4, dtype=F64), nn.Dropout(0.2)))
    step, (x, y), logs = jit(plain_step(model, optimizer)), dataset(8, seed=2), []
    for _ in range(3):
        model.train()
        logs += train(step, 3)
        model.eval()
        with tn.no_grad():
            logs.append(F.mse_loss(model(x), y))
    return logs, model


@pattern(well_behaved=True)
def one_step_for_both_modes(jit):
    """The step updates only when `model.training` is set."""
    (model, optimizer), losses = setup(mlp(nn.Dropout(0.3))), []

    @jit
    def step(x, y):
        loss = F.mse_loss(model(x), y)
        return descend(optimizer, loss) if model.training else loss

    for switch in [model.train, model.eval] * 3:
        switch()
        losses += train(step, 3)
    return losses, model


@pattern(well_behaved=True)
def each_step_sets_its_own_mode(jit):
    """The training step begins with `train()`, and the evaluation step with `eval()`."""
    (model, optimizer), logs = setup(mlp(nn.Dropout(0.3))), []

    @jit
    def step(x, y):
        model.train()
        return descend(optimizer, F.mse_loss(model(x), y))

    @jit
    @tn.no_grad()
    def evaluate(x, y):
        model.eval()
        return F.mse_loss(model(x), y)

    for _ in range(4):
        logs += [train(step, 3), model.training, train(evaluate, 2), model.training]
    return logs, model


@pattern(well_behaved=True)
def estimate_loss_restores_the_mode(jit):
    """Evaluation switches to `eval()` and back, as nanoGPT's does."""
    model, optimizer = setup(mlp(nn.Dropout(0.3)))
    step = plain_step(model, optimizer)

    @jit
    @tn.no_grad()
    def estimate(x, y):
        model.eval()
        loss = F.mse_loss(model(x), y)
        model.train()
        return loss

    return [(step(x, y), estimate(x, y)) for x, y in stream()]


@pattern(well_behaved=True)
def backbone_unfrozen_late(jit):
    """The first layer is frozen until step 37."""
    model, optimizer = setup(mlp())
    model[0].requires_grad_(False)
    step = jit(plain_step(model, optimizer))
    losses = train(step, 37)
    model[0].requires_grad_(True)
    return losses, train(step, 4), model


@pattern(well_behaved=True)
def param_group_added(jit):
    """The head trains first, and the body joins the optimizer later."""
    model = mlp()
    optimizer = nn.optim.Adam(model[2].parameters(), lr=0.01)
    model[0].requires_grad_(False)
    step = jit(plain_step(model, optimizer))
    losses = train(step, 5)
    model[0].requires_grad_(True)
    optimizer.add_param_group({"params": model[0].parameters(), "lr": 0.003})
    return losses, train(step, 5), model


@pattern(well_behaved=True)
def dropout_rate_and_batch_norm_changed(jit):
    """For the last phase dropout is lowered and batch norm alone is put in `eval()`."""
    norm, dropout = nn.BatchNorm1d(4, dtype=F64), nn.Dropout(0.5)
    model, optimizer = setup(mlp(norm, dropout))
    step = jit(plain_step(model, optimizer))
    losses = train(step, 4)
    dropout.p = 0.1
    losses += train(step, 3)
    norm.eval()
    return losses, train(step, 3), model


@pattern(well_behaved=True)
def optimizer_swapped(jit):
    """Adam gives way to SGD under the same name."""
    model = linear()
    optimizer = nn.optim.Adam(model.parameters(), lr=0.01)
    step = jit(lambda x, y: descend(optimizer, F.mse_loss(model(x), y)))
    losses = train(step, 6)
    optimizer = sgd(model, momentum=0.9)
    return losses, train(step, 6), model


@pattern(well_behaved=True)
def criterion_swapped(jit):
    """The loss module is replaced by another."""
    (model, optimizer), criterion = setup(), nn.MSELoss()
    step = jit(lambda x, y: descend(optimizer, criterion(model(x), tn.sigmoid(y))))
    losses = train(step, 5)
    criterion = nn.BCEWithLogitsLoss()
    return losses, train(step, 5), model


@pattern(well_behaved=True)
def layers_grown_and_head_replaced(jit):
    """A model gains a block, then a new head, each time with a new optimizer."""

    class Net(nn.Module):
        def __init__(self):
            self.blocks, self.head = [linear(3, 3)], linear()

        def forward(self, x):
            for block in self.blocks:
                x = x + tn.tanh(block(x))
            return self.head(x)

    model, optimizer = setup(Net())
    step = jit(lambda x, y: descend(optimizer, F.mse_loss(model(x), y)))
    losses = train(step, 4)
    model.blocks.append(linear(3, 3))
    optimizer = sgd(model)
    losses += train(step, 4)
    model.head = linear()
    optimizer = sgd(model)
    return losses, train(step, 4), model


@pattern(well_behaved=True)
def fresh_model_for_each_fold(jit):
    """Cross-validation passes new models and optimizers to one step, and drops the old."""
    step, results = jit(lambda model, optimizer, x, y: descend(optimizer, F.mse_loss(model(x), y))), []
    for fold in range(3):
        model, optimizer = setup()
        results += [step(model, optimizer, x, y).item() for x, y in stream(4, seed=fold)]
        results.append(model.state_dict())
    return results


@pattern(well_behaved=True)
def head_chosen_by_task_name(jit):
    """A string argument picks one of two heads."""
    model = nn.Module()
    model.body, model.heads = linear(3, 3), {"a": linear(), "b": linear()}
    optimizer = nn.optim.Adam(model.parameters(), lr=0.01)
    step = jit(lambda x, y, task: descend(optimizer, F.mse_loss(model.heads[task](model.body(x)), y)))
    return [step(x, y, task) for (x, y), task in zip(stream(10), "aababbaaba")], model


@pattern(well_behaved=True)
def weights_pruned_and_reinitialised(jit):
    """Between phases small weights are zeroed, then drawn afresh."""
    model, optimizer = setup()
    step = jit(plain_step(model, optimizer))
    losses = train(step, 4)
    model.weight.data = model.weight.numpy() * (np.abs(model.weight.numpy()) > 0.3)
    losses += train(step, 4)
    nn.init.xavier_uniform_(model.weight)
    return losses, train(step, 4), model


# Notebooks

CELL = "@jit\ndef step(x, y):\n    return descend(optimizer, loss_fn(model(x), y))\n"


@pattern(well_behaved=True)
def helper_cell_edited(jit):
    """A cell that defines the loss is edited and run again."""
    names = notebook(jit, CELL + "def loss_fn(p, y):\n    return ((p - y) ** 2).mean()")
    losses = train(names["step"], 5)
    exec("def loss_fn(p, y):\n    return abs(p - y).mean()", names)
    return losses, train(names["step"], 5), names["model"]


@pattern(well_behaved=True)
def model_cell_run_again(jit):
    """The cell that builds the model is run again, and the step's cell is not."""
    names = notebook(jit, CELL + "loss_fn = F.mse_loss")
    losses = train(names["step"], 5)
    exec("model = nn.Linear(3, 2, dtype=np.float64)", names)
    exec("optimizer = nn.optim.SGD(model.parameters(), lr=0.1)", names)
    return losses, train(names["step"], 5), names["model"]


@pattern(well_behaved=True)
def helper_autoreloaded(jit):
    """A function's code is replaced in place, as by IPython's autoreload."""

    def strength():
        return 0.01

    def edited():
        return 0.5

    return reconfigured(jit, strength, lambda: setattr(strength, "__code__", edited.__code__))


@pattern(well_behaved=True)
def forward_patched_on_the_class(jit):
    """A new `forward` is assigned to the class of a live model."""

    class Net(nn.Module):
        def __init__(self):
            self.layer = linear()

        def forward(self, x):
            return self.layer(x)

    model, optimizer = setup(Net())
    step = jit(plain_step(model, optimizer))
    losses = train(step, 5)
    Net.forward = lambda self, x: tn.tanh(self.layer(x))
    return losses, train(step, 5), model


# Averages, targets, accumulation and hand-written updates


@pattern(well_behaved=True)
def ema_inside(jit):
    """The step keeps a moving average of the weights in a copy of the model."""
    model, optimizer = setup()
    average = copy.deepcopy(model).requires_grad_(False)

    def step(x, y):
        loss = descend(optimizer, F.mse_loss(model(x), y))
        for a, p in zip(average.parameters(), model.parameters()):
            a.data = 0.9 * a.data + 0.1 * p.data
        return loss

    return train(jit(step)), model, average


@pattern
def ema_in_a_shadow_dict(jit):
    """The moving average is a dict whose entries the step rebinds."""
    model, optimizer = setup()
    shadow = {name: p.detach() for name, p in model.named_parameters()}

    def step(x, y):
        loss = descend(optimizer, F.mse_loss(model(x), y))
        for name, p in model.named_parameters():
            shadow[name] = 0.9 * shadow[name] + 0.1 * p.detach()
        return loss

    return train(jit(step)), shadow


@pattern(well_behaved=True)
def target_network_synchronised(jit):
    """A DQN's target is loaded from the online network every five steps."""
    (model, optimizer), losses = setup(), []
    target = copy.deepcopy(model)

    @jit
    def step(x, actions):
        with tn.no_grad():
            goal = x[:, 0] + 0.9 * target(-x).max(axis=1)
        return descend(optimizer, F.mse_loss(model(x)[np.arange(len(x)), actions], goal))

    for i, (x, actions) in enumerate(labelled(16)):
        losses.append(step(x, actions))
        if i % 5 == 4:
            target.load_state_dict(model.state_dict())
    return losses, model, target


@pattern(well_behaved=True)
def teacher_replaced_by_a_copy(jit):
    """Self-distillation deep-copies the student between generations."""
    (model, optimizer), teacher, losses = setup(), linear(), []
    step = jit(lambda x, y: descend(optimizer, F.mse_loss(model(x), (y + teacher(x).detach()) / 2)))
    for _ in range(3):
        losses += train(step, 4)
        teacher = copy.deepcopy(model)
    return losses, model


@pattern(well_behaved=True)
def accumulation_with_the_update_outside(jit):
    """Only forward and backward are wrapped, and the loop updates every third call."""
    (model, optimizer), losses = setup(), []

    @jit
    def micro_step(x, y):
        loss = F.mse_loss(model(x), y) / 3
        loss.backward()
        return loss

    for i, (x, y) in enumerate(stream(12), 1):
        losses.append(micro_step(x, y))
        if i % 3 == 0:
            optimizer.step()
            optimizer.zero_grad()
    return losses, model


@pattern(well_behaved=True)
def accumulation_by_a_flag(jit):
    """A boolean keyword says when to apply the accumulated gradient."""
    model, optimizer = setup()

    @jit
    def step(x, y, *, update=False):
        loss = F.mse_loss(model(x), y)
        loss.backward()
        if update:
            optimizer.step()
            optimizer.zero_grad()
        return loss

    return [step(x, y, update=i % 3 == 2) for i, (x, y) in enumerate(stream(12))], model


@pattern
def accumulation_by_a_function_attribute(jit):
    """A helper counts its calls in an attribute, and updates on every fourth."""
    model, optimizer = setup()

    def maybe_update():
        maybe_update.calls += 1
        if maybe_update.calls % 4 == 0:
            optimizer.step()
            optimizer.zero_grad()

    def step(x, y):
        loss = F.mse_loss(model(x), y)
        loss.backward()
        maybe_update()
        return loss

    maybe_update.calls = 0
    return train(jit(step), 12), model


@pattern(well_behaved=True)
def manual_descent_with_a_rate_drop(jit):
    """The update is written by hand, and its rate drops once, as in makemore."""
    parameters, lr = [tn.Value(np.random.randn(*s), requires_grad=True) for s in [(3, 2), (2,)]], 0.1

    @jit
    def step(x, y):
        loss = ((x @ parameters[0] + parameters[1] - y) ** 2).mean()
        for p in parameters:
            p.grad = None
        loss.backward()
        for p in parameters:
            p.data += -lr * p.grad
        return loss

    losses = train(step, 8)
    lr = 0.01
    return losses, train(step, 4), parameters


@pattern(well_behaved=True)
def functional_parameters(jit):
    """A dict of parameters goes in and a new one comes out, as in JAX."""
    params, losses = {"w": np.random.randn(3, 2), "b": np.zeros(2)}, []

    @jit
    def step(params, x, y):
        loss, grads = tn.value_and_grad(lambda p: tn.mean((x @ p["w"] + p["b"] - y) ** 2))(params)
        return {k: (params[k] - 0.1 * grads[k]).detach() for k in params}, loss

    for x, y in stream():
        params, loss = step(params, x, y)
        losses.append(loss)
    return losses, params["w"], params["b"]


@pattern(well_behaved=True)
def gan_with_two_optimizers(jit):
    """One step trains a critic, clips it, and trains a generator with the critic frozen."""
    (generator, g_optimizer), (critic, c_optimizer) = setup(), setup(linear(2, 1))

    @jit
    def step(real):
        fake = generator(tn.randn(4, 3, dtype=F64))
        c_loss = descend(c_optimizer, critic(fake.detach()).mean() - critic(real).mean())
        for p in critic.parameters():
            p.data = tn.clip(p.data, -0.5, 0.5)
        critic.requires_grad_(False)
        g_loss = descend(g_optimizer, -critic(fake).mean())
        critic.requires_grad_(True)
        return c_loss, g_loss

    return [step(y) for _, y in stream()], generator, critic


@pattern(well_behaved=True)
def physics_informed_loss(jit):
    """The loss holds the network's derivative with respect to its input."""
    model, optimizer = setup(mlp())

    @jit
    def step(x):
        u = model(x)
        (slope,) = tn.gradients(u.sum(), [x])
        return descend(optimizer, ((slope[:, :2] + u) ** 2).mean())

    return [step(tn.Value(x, requires_grad=True)) for x, _ in stream(6)], model


# Arguments, checks and results


@pattern(well_behaved=True)
def batch_as_a_dict_or_namedtuple(jit):
    """Batches come in containers, and a namedtuple comes back."""
    Batch, Output = collections.namedtuple("Batch", "x y"), collections.namedtuple("Output", "loss logits")
    model, optimizer = setup()

    @jit
    def step(batch):
        batch = Batch(**batch) if isinstance(batch, dict) else batch
        logits = model(batch.x)
        return Output(descend(optimizer, F.cross_entropy(logits, batch.y)), logits)

    batches = [{"x": x, "y": y} for x, y in labelled(4)] + [Batch(x, y) for x, y in labelled(4)]
    return [(out.loss, out.logits) for out in map(step, batches)], model


@pattern(well_behaved=True)
def dataclasses_in_and_out(jit):
    """Both the batch and the result are dataclasses."""
    Batch = dataclasses.make_dataclass("Batch", ["x", "y"])
    Output = dataclasses.make_dataclass("Output", ["loss"])
    model, optimizer = setup()
    step = jit(lambda batch: Output(descend(optimizer, F.mse_loss(model(batch.x), batch.y))))
    outputs = [step(Batch(x, y)) for x, y in stream()]
    return [out.loss for out in outputs], model


@pattern
def batch_with_file_names(jit):
    """Each batch carries strings that the step never looks at."""
    model, optimizer = setup()
    step = jit(lambda batch: descend(optimizer, F.mse_loss(model(batch["x"]), batch["y"])))
    return [step({"x": x, "y": y, "file": f"{i}.png"}) for i, (x, y) in enumerate(stream(20))], model


@pattern
def python_lists_as_the_batch(jit):
    """A beginner passes lists of floats and integer labels."""
    model, optimizer = setup()
    step = jit(lambda x, y: descend(optimizer, F.cross_entropy(model(x), y)))
    return [step(x.tolist(), y.tolist()) for x, y in labelled()], model


@pattern(well_behaved=True)
def arguments_checked_and_wrapped(jit):
    """The step asserts shapes and dtypes, and wraps what is not yet a tensor."""
    model, optimizer = setup()

    def step(x, y):
        if not isinstance(x, tn.Value):
            x = tn.Value(x)
        assert x.ndim == 2 and x.dtype == F64 and len(x) == len(y)
        return descend(optimizer, F.mse_loss(model(x), y))

    return train(jit(step)), model


@pattern
def arrays_are_scaled_and_tensors_are_not(jit):
    """`isinstance(x, np.ndarray)` marks a batch as raw."""
    model, optimizer = setup()

    @jit
    def step(x, y):
        if isinstance(x, np.ndarray):
            x = tn.Value(x / 255)
        return descend(optimizer, F.mse_loss(model(x), y))

    return train(step, 4), [step(tn.Value(x), y) for x, y in stream(4)], model


@pattern(well_behaved=True)
def numpy_preprocessing_of_the_argument(jit):
    """Bytes are converted and standardised with array methods inside the step."""
    model, optimizer = setup()

    @jit
    def step(pixels, y):
        x = pixels.reshape(len(pixels), -1).astype(F64) / 255
        return descend(optimizer, F.mse_loss(model((x - np.mean(x)) / (x.std() + 1e-8)), y))

    return [step(np.random.randint(0, 256, (4, 1, 3), dtype=np.uint8), y) for _, y in stream()], model


@pattern
def argument_normalised_in_place(jit):
    """`x /= 2` changes the caller's array, which is used again next epoch."""
    (model, optimizer), batches = setup(), stream(3)

    @jit
    def step(x, y):
        x /= 2
        return descend(optimizer, F.mse_loss(model(x), y))

    return [step(x, y) for _ in range(3) for x, y in batches], batches


@pattern
def one_hot_by_assignment(jit):
    """Labels are made one-hot in a fresh NumPy array."""
    model, optimizer = setup()

    @jit
    def step(x, y):
        target = np.zeros((len(y), 2))
        target[np.arange(len(y)), y] = 1
        return descend(optimizer, F.cross_entropy(model(x), target))

    return [step(x, y) for x, y in labelled()], model


@pattern(well_behaved=True)
def optional_weights_and_keywords(jit):
    """Sample weights are sometimes given, and arguments are sometimes named."""
    model, optimizer = setup()

    @jit
    def step(x, y, weights=None):
        losses = F.cross_entropy(model(x), y, reduction="none")
        return descend(optimizer, (losses if weights is None else losses * weights).mean())

    return [(step(x, y), step(y=y, x=x, weights=np.random.rand(4))) for x, y in labelled(5)], model


@pattern(well_behaved=True)
def same_array_twice_and_then_not(jit):
    """An autoencoder gets one array as input and target, and later a noisy input."""
    model, optimizer = setup(linear(3, 3))
    step = jit(plain_step(model, optimizer))
    losses = [step(x, x) for x, _ in stream(4)]
    return losses, [step(x + np.random.randn(4, 3), x) for x, _ in stream(4)], model


@pattern
def rows_selected_by_a_mask(jit):
    """A boolean mask keeps a varying number of rows."""
    model, optimizer = setup()
    step = jit(lambda x, y, keep: descend(optimizer, F.mse_loss(model(x)[keep], y[keep])))
    return [step(x, y, np.arange(4) <= i % 4) for i, (x, y) in enumerate(stream())], model


@pattern
def bad_batch_skipped(jit):
    """The update is skipped when the loss is not finite, which happens at step 37."""
    (model, optimizer), batches = setup(), stream(40)
    batches[37][0][0, 0] = np.nan

    @jit
    def step(x, y):
        loss = F.mse_loss(model(x), y)
        if not math.isfinite(loss):
            return None
        return descend(optimizer, loss)

    return [step(x, y) is None for x, y in batches], model


@pattern(well_behaved=True)
def bad_label_caught_by_the_loop(jit):
    """One batch has a class id out of range, and the loop carries on without it."""
    (model, optimizer), batches, losses = setup(), labelled(10), []
    batches[6][1][0] = 9
    step = jit(lambda x, y: descend(optimizer, F.cross_entropy(model(x), y)))
    for x, y in batches:
        try:
            losses.append(step(x, y))
        except (IndexError, ValueError):
            losses.append(-1)
    return losses, model


@pattern
def predictions_returned_as_numpy(jit):
    """An inference function ends with `.numpy()`."""
    model = mlp().eval()
    predict = jit(lambda x: tn.softmax(model(x)).detach().numpy())
    return [predict(x) for x, _ in stream()]


@pattern
def wrapped_model_with_the_loss_outside(jit):
    """Only the model is wrapped, as with `torch.compile`, and `backward` runs outside."""
    model, optimizer = setup(mlp())
    forward = jit(model)
    return [descend(optimizer, F.mse_loss(forward(x), y)) for x, y in stream()], model


# Classes and closures


@pattern(well_behaved=True)
def trainer_with_a_bound_method(jit):
    """A trainer wraps its own method, and keeps its books outside it."""

    class Trainer:
        def __init__(self):
            self.model, self.optimizer = setup()
            self.iteration, self.history = 0, []
            self.step = jit(self.step)

        def step(self, x, y):
            return descend(self.optimizer, F.mse_loss(self.model(x), y))

        def fit(self):
            for x, y in stream(30):
                self.history.append(self.step(x, y).item())
                self.iteration += 1
            return self.history, self.iteration, self.model

    return Trainer().fit()


@pattern(well_behaved=True)
def decorated_method_of_two_instances(jit):
    """A method is decorated in the class body, and two learners take turns."""

    class Learner:
        def __init__(self, scale):
            (self.model, self.optimizer), self.scale = setup(), scale

        @jit
        def step(self, x, y):
            return descend(self.optimizer, self.scale * F.mse_loss(self.model(x), y))

    learners = [Learner(1.0), Learner(0.3)]
    return [each.step(x, y) for x, y in stream(6) for each in learners], [each.model for each in learners]


@pattern(well_behaved=True)
def partial_application(jit):
    """`functools.partial` binds the model and a setting."""

    def step(model, optimizer, x, y, *, scale):
        return descend(optimizer, scale * F.mse_loss(model(x), y))

    model, optimizer = setup()
    return train(jit(functools.partial(step, model, optimizer, scale=0.5))), model


@pattern(well_behaved=True)
def callback_registered_later(jit):
    """A function that masks gradients joins a list of callbacks."""
    (model, optimizer), callbacks = setup(), []

    def mask_first_column():
        model.weight.grad = model.weight.grad * np.array([0.0, 1.0, 1.0])

    @jit
    def step(x, y):
        optimizer.zero_grad()
        loss = F.mse_loss(model(x), y)
        loss.backward()
        for callback in callbacks:
            callback()
        optimizer.step()
        return loss

    losses = train(step, 5)
    callbacks.append(mask_first_column)
    return losses, train(step, 5), model


@pattern(well_behaved=True)
def scratch_containers_inside(jit):
    """The step fills lists and dicts of its own, and imports what it needs."""
    model, optimizer = setup(mlp())

    def step(x, y):
        from math import sqrt

        terms = {"fit": F.mse_loss(model(x), y)}
        for name, p in model.named_parameters():
            if name.endswith("weight"):
                terms[name] = 0.01 * (p**2).sum() / sqrt(p.size)
        return descend(optimizer, sum(terms.values()))

    return train(jit(step)), model


# Language models and curricula


@pattern(well_behaved=True)
def gpt_with_a_length_curriculum(jit):
    """A tied-weight GPT trains with decay groups and clipping, on sequences that grow."""
    model = TinyGPT()
    groups = [
        {"params": [p for p in model.parameters() if p.ndim >= 2], "weight_decay": 0.1},
        {"params": [p for p in model.parameters() if p.ndim < 2], "weight_decay": 0.0},
    ]
    optimizer = nn.optim.AdamW(groups, lr=0.01, betas=(0.9, 0.95))

    @jit
    def step(x, y):
        _, loss = model(x, y)
        loss.backward()
        nn.clip_grad_norm(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return loss

    return [step(*text_batch(length)) for length in (2, 2, 2, 4, 4, 4)], model.tokens


@pattern
def gpt_with_get_batch_inside(jit):
    """The step calls nanoGPT's `get_batch` itself."""
    model, optimizer = setup(TinyGPT())
    step = jit(lambda: descend(optimizer, model(*text_batch())[1]))
    return [step() for _ in range(6)], model


@pattern(well_behaved=True)
def gpt_generation(jit):
    """The loop samples from returned probabilities, with a context that grows and is cropped."""
    model, tokens = TinyGPT().eval(), [1]

    @jit
    @tn.no_grad()
    def probabilities(idx, temperature=1.0):
        logits, _ = model(idx[:, -model.block_size :])
        return tn.softmax(logits[0, -1] / temperature)

    for _ in range(10):
        tokens.append(int(np.random.choice(5, p=probabilities(np.array([tokens[-4:]]), 4.0).numpy())))
    return tokens


@pattern(well_behaved=True)
def unroll_depth_by_epoch(jit):
    """The number of refinement passes follows the epoch, which the step reads from its closure."""
    (model, optimizer), epoch, losses = setup(linear(3, 3)), 0, []

    @jit
    def step(x, y):
        for _ in range(1 + epoch):
            x = tn.tanh(model(x))
        return descend(optimizer, F.mse_loss(x[:, :2], y))

    while epoch < 3:
        losses += train(step, 5)
        epoch += 1
    return losses, model


# Saving and loading


@pattern(well_behaved=True)
def rollback_to_a_checkpoint(jit):
    """Model, optimizer and random state are loaded back into the live objects."""
    model = mlp(nn.Dropout(0.2))
    optimizer = nn.optim.Adam(model.parameters(), lr=0.01)
    step = jit(plain_step(model, optimizer))
    with tempfile.TemporaryDirectory() as folder:
        losses = train(step, 4)
        nn.save(Path(folder) / "run.safetensors", model, optimizer)
        losses += train(step, 4)
        nn.load(Path(folder) / "run.safetensors", model, optimizer)
    return losses, train(step, 4), model


@pattern(well_behaved=True)
def best_weights_restored(jit):
    """Early stopping keeps the best `state_dict` and loads it at the end."""
    (model, optimizer), held_out = setup(), dataset(8, seed=2)
    optimizer.lr = 0.8
    step, evaluate = jit(plain_step(model, optimizer)), jit(lambda x, y: F.mse_loss(model(x), y))
    scores = []
    for x, y in stream(10):
        step(x, y)
        scores.append((evaluate(*held_out).item(), model.state_dict()))
    model.load_state_dict(min(scores, key=lambda entry: entry[0])[1])
    return scores, evaluate(*held_out), model


@pattern(well_behaved=True)
def resumed_from_a_pickle(jit):
    """The names `model` and `optimizer` are rebound to unpickled copies."""
    model = linear()
    optimizer = sgd(model, momentum=0.9)
    step = jit(lambda x, y: descend(optimizer, F.mse_loss(model(x), y)))
    losses = train(step, 4)
    saved = pickle.dumps((model, optimizer))
    losses += train(step, 3)
    model, optimizer = pickle.loads(saved)
    return losses, train(step, 4), model


@pattern
def snapshots_taken_inside(jit):
    """The step keeps a `state_dict` after each update, for weight averaging."""
    (model, optimizer), snapshots = setup(), []

    def step(x, y):
        loss = descend(optimizer, F.mse_loss(model(x), y))
        snapshots.append(model.state_dict())
        return loss

    return train(jit(step)), np.mean([s["weight"] for s in snapshots], axis=0)
