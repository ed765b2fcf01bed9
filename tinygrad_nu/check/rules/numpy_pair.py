"""`check_backward`: a forward and a backward in plain NumPy, checked as an op and its rules would be."""

import copy
import inspect
import itertools
import keyword
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...operation import Op
from ...support.dtypes import Array
from ...support.errors import mistake
from ...support.modes import setting
from ...support.provenance import Source
from ...support.pytrees import tree_leaves, tree_map
from ...support.signatures import parameter_names
from ...value import Value
from ..edges import Edge
from ..report import Fault, Report
from .gradcheck import gradcheck
from .rule_check import RuleCheck

Place = tuple[int, Any]  # of an input: its position and, if it is inside a dict, its key
_AS_FLOATS = "Write 2.0 for 2, and pass NumPy arrays, each alone or in a dict, in place of a list"


def check_backward(forward: Callable[..., Any], backward: Callable[..., Any], *inputs: Any) -> Report:
    """Check `backward(dout, cache) -> gradients` against `forward(*inputs) -> (out, cache)`, in float64.

    The gradients are one array, a tuple in the order of the inputs, or a dict by their names. Each call gets
    copies of the inputs and the same random numbers, so either function may change what it is given.

    >>> def forward(x, w):
    ...     return x * w, (x, w)
    >>> def backward(dout, cache):
    ...     x, w = cache
    ...     return dout * w, dout * w
    >>> report = check_backward(forward, backward, np.array([1.0, 2.0, 3.0]), np.array([4.0, -5.0, 7.0]))
    >>> [(fault.input, fault.cause) for fault in report.faults], report.right
    ([('w', 'operand')], ['x'])
    """
    if not (callable(forward) and callable(backward)):
        raise mistake("call it as check_backward(forward, backward, *inputs), with two functions", TypeError)
    if any(isinstance(x, Value) for x in tree_leaves(inputs)):
        raise mistake("check_backward takes NumPy arrays: pass x.numpy(), or use tn.gradcheck", TypeError)
    pair = _Pair(forward, backward, inputs)
    values = [Value(x, True, name, np.float64) for x, name in zip(pair.arrays, pair.names)]
    op = pair.as_op()
    report = gradcheck(op, *values)
    code = getattr(backward, "__code__", None)
    rule = Source(code.co_filename, code.co_firstlineno) if code else None
    faults = [replace(fault, rule=rule, source=None) for fault in report.faults]
    if len(faults) > 1:
        with setting(observers=(), recording=True):
            faults = _with_exchanges(faults, op(*values), pair)
    wrong = [name for name in report.consequences if all(name != fault.input for fault in faults)]
    return Report(faults, report.right, wrong, report.notes + pair.notes)


class _Pair:
    """The two functions, as functions of just the inputs that get gradients."""

    def __init__(self, forward: Callable[..., Any], backward: Callable[..., Any], inputs: Sequence[Any]):
        self.forward, self.backward, self.inputs = forward, backward, inputs
        self.name = getattr(forward, "__name__", "forward").replace("<lambda>", "forward")
        self.random_states = np.random.get_state(), random.getstate()
        self.floats = _floats(inputs, parameter_names(forward))
        self.places: list[Place] = []

        out = self.output()
        if not np.array_equal(out, self.output(), equal_nan=True):
            raise mistake(
                f"{self.name} gives another result each time, so it has no gradient to check. Draw from "
                "np.random's own functions, or pass a seed or a Generator as an input"
            )
        given = self._gradients(np.ones(out.shape))
        self.places = [place for place in self.floats if place in given]
        if not self.places:
            raise mistake(f"backward returned no gradient for any input of floats. {_AS_FLOATS}")
        self.names = [self.floats[place] for place in self.places]
        self.arrays = [inputs[at] if key is None else inputs[at][key] for at, key in self.places]
        trained = {at for at, _ in self.places}  # a dict that gets no gradient at all holds settings
        self.notes = [
            f"{name} was not checked: backward returned no gradient for it"
            for (at, key), name in self.floats.items()
            if (at, key) not in given
            and (key is None or at in trained)
            and isinstance(inputs[at] if key is None else inputs[at][key], np.ndarray)
        ]
        self.notes += [
            f"the arrays in input {at} were not checked. Pass each by itself, or all in a dict"
            for at, x in enumerate(inputs)
            if isinstance(x, list | tuple)
            and any(isinstance(y, np.ndarray) and y.dtype.kind == "f" for y in x)
        ]

    def as_op(self) -> Op:
        def function(*arrays: Array) -> Any:
            return self.output(*arrays)

        parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in self.names]
        function.__name__, vars(function)["__signature__"] = self.name, inspect.Signature(parameters)
        op = Op(function)
        for position, name in enumerate(self.names):
            op.rule(name)(partial(self._rule, position))
        return op

    def _rule(self, position: int, g: Value, out: Value, *inputs: Value) -> Value:
        return Value._wrap(self.gradient(position, g._array, *(x._array for x in inputs)))

    def gradient(self, position: int, upstream: Array, *arrays: Array) -> Array:
        return np.array(self._gradients(upstream, *arrays)[self.places[position]], np.float64)

    def output(self, *arrays: Any) -> Any:
        """The forward's result. Several lie end to end in one vector."""
        with self._same_random_numbers():
            parts = tree_leaves(self._forward(arrays)[0])
        return parts[0] if len(parts) == 1 else np.concatenate([part.ravel() for part in parts])

    def _forward(self, arrays: Sequence[Any]) -> tuple[tuple[Any, ...], Any]:
        inputs: Any = [copy.deepcopy(x) if isinstance(x, _COPIED) else x for x in self.inputs]
        for (at, key), x in zip(self.places, arrays):
            holder, index = (inputs, at) if key is None else (inputs[at], key)
            holder[index] = x if isinstance(x, Value) else np.array(x)
        result = self.forward(*inputs)
        if not isinstance(result, tuple | list) or len(result) < 2:
            found = type(result).__name__
            raise mistake(f"{self.name} must return (out, cache), not one {found}", TypeError)
        outs = tree_map(lambda x: x if isinstance(x, Value) else np.asarray(x), tuple(result[:-1]))
        if other := [x for x in tree_leaves(outs) if x.dtype.kind != "f"]:
            raise mistake(f"{self.name} must return floats before its cache, not {other[0]!r:.40}", TypeError)
        return outs, result[-1]

    def _gradients(self, upstream: Array, *arrays: Array) -> dict[Place, Any]:
        with self._same_random_numbers():
            outs, cache = self._forward(arrays)
            pieces = iter(np.split(upstream.ravel(), np.cumsum([x.size for x in tree_leaves(outs)])))
            result = self.backward(*tree_map(lambda x: next(pieces).reshape(x.shape).copy(), outs), cache)
        return {place: x for place, x in self._matched(result) if x is not None}

    def _matched(self, result: Any) -> Iterator[tuple[Place, Any]]:
        """Each gradient with the input that it is for."""
        if isinstance(result, dict):
            yield from self._by_name(result)
            return
        parts = list(result) if isinstance(result, tuple | list) else [result]
        for part in (part for part in parts if isinstance(part, dict)):
            yield from self._by_name(part)
        floats = [at for at, key in self.floats if key is None]
        arrays = [at for at in floats if isinstance(self.inputs[at], np.ndarray)]
        in_step = len(floats) < len(parts) <= len(self.inputs)  # with a None for each of the other inputs
        if not in_step or any(at not in floats and _is_gradient(x) for at, x in enumerate(parts)):
            parts = [part for part in parts if not isinstance(part, dict)]
            if len(parts) > len(floats):
                names = ", ".join(self.floats[at, None] for at in floats) or "none"
                problem = f"backward returned {len(parts)} gradients, but the float inputs are {names}"
                raise mistake(f"{problem}. {_AS_FLOATS}")
            yield from (
                ((at, None), x) for at, x in zip(arrays if len(parts) <= len(arrays) else floats, parts)
            )
        else:
            yield from (((at, None), x) for at, x in enumerate(parts) if _is_gradient(x))

    def _by_name(self, gradients: dict[Any, Any]) -> Iterator[tuple[Place, Any]]:
        """The gradient for x may be called x, dx, d_x or grad_x."""
        called = {at: name if at[1] is None else str(at[1]) for at, name in self.floats.items()}
        forms = itertools.product(("grad_", "d_", "d", ""), called.items())
        places = {prefix + name: at for prefix, (at, name) in forms}
        for key, gradient in gradients.items():
            if gradient is None:
                continue
            if str(key) not in places:
                names = ", ".join(self.floats.values())
                raise mistake(f"backward returned a gradient for {key!r}, but the float inputs are {names}")
            if list(called.values()).count(name := called[places[str(key)]]) > 1:
                raise mistake(
                    f"backward returned a gradient for {key!r}, but several inputs are called {name}. "
                    "Give each a name of its own"
                )
            yield places[str(key)], gradient

    @contextmanager
    def _same_random_numbers(self) -> Iterator[None]:
        before = np.random.get_state(), random.getstate()
        np.random.set_state(self.random_states[0])
        random.setstate(self.random_states[1])
        try:
            yield
        finally:
            np.random.set_state(before[0])
            random.setstate(before[1])


_COPIED = (np.ndarray, dict, list, tuple, np.random.Generator, np.random.RandomState)


def _is_gradient(part: Any) -> bool:
    return part is not None and not isinstance(part, dict)


def _floats(inputs: Sequence[Any], declared: list[str]) -> dict[Place, str]:
    """The inputs that may get a gradient, each with a name of its own."""
    names: dict[Place, str] = {}
    for at, given in enumerate(inputs):
        for key, x in given.items() if isinstance(given, dict) else [(None, given)]:
            if isinstance(x, float | np.floating | np.ndarray) and np.asarray(x).dtype.kind == "f":
                name = str(key) if key is not None else declared[at] if at < len(declared) else ""
                is_usable = name.isidentifier() and not keyword.iskeyword(name) and name not in names.values()
                names[at, key] = name if is_usable else f"input_{len(names)}"
    return names


def _with_exchanges(faults: list[Fault], out: Value, pair: _Pair) -> list[Fault]:
    """Two right gradients in each other's place are one mistake."""
    rng, wrong = np.random.default_rng(0), {fault.input: fault for fault in faults}
    with np.errstate(all="ignore"):
        checks = {name: RuleCheck(Edge.of(out, pair.names.index(name)), rng) for name in wrong}

    def is_for(name: str, other: str) -> bool:
        check = checks[other]
        return check.is_right(pair.gradient(pair.names.index(name), check.upstream, *check.edge.arrays))

    for a, b in itertools.combinations(list(wrong), 2):
        if a in wrong and b in wrong and is_for(a, b) and is_for(b, a):
            hint = f"the gradients for {a} and {b} are right, but each is returned in the other's place"
            wrong[a] = replace(wrong[a], cause="operand", hint=hint, factor=None, axes=None, worst=None)
            del wrong[b]
    return list(wrong.values())
