"""What the stages of the engine track share: ways to run a student's engine and to read its symptoms.

An engine is used only through the interface that its stages state, and compared with NumPy and finite
differences. A message starts with the name of the bug, and a bug is named only where its symptom shows.
The track's files find each other by path, so an instructor can copy them to a folder and change them.
"""

import functools
import inspect
import re
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

Check = Callable[[Any], None]
Function = Callable[..., Any]
Suspects = Mapping[str, Function]  # a message, and what an engine with that bug would compute

STAGES = ["scalars", "backprop", "tensors", "matmul", "cnn", "attention", "forward_mode", "transformer"]
DEEP = 4000  # ops in a chain: more than Python's limit on recursion, also in a notebook
_COSTLY = {"check_deep", "check_one_pass"}  # and they explain nothing about a small graph

NOT_UNDONE = "Broadcasting not undone"
SHARED = (
    "A shared array changed in place: one array is the gradient of two nodes, or a read-only view, and "
    "NumPy's `+=` writes into it. Add with `total = total + part`, or start each gradient as its own zeros."
)

# Slips that end in one of Python's errors. A pattern is sought in the traceback's last lines of code, and
# the error after them.
SLIPS = {
    r"ValueError: The truth value of an array": (
        "`if` or `max` on an array: they take one number. `np.maximum` and `np.where` work entry by entry, "
        "and so does a comparison, whose True and False multiply as 1 and 0."
    ),
    r"\.inputs.*\nTypeError: 'Tensor' object is not iterable": (
        "The inputs are no tuple: a single input is written `(x,)`, with the comma."
    ),
    r"(?s)in __(add|mul|pow|matmul)__\n.*\nRecursionError": (
        "An op calls itself: an operator on Tensors calls your op again. Compute its result from `.data`."
    ),
    r"(VJP|JVP)\[.*\nKeyError: '": (
        "An op has no rule: the table needs an entry under the very name that the op records."
    ),
    r"(VJP|JVP)\[.*\nTypeError: \S+ (missing \d|takes \d|got an unexpected|got multiple)": (
        "A rule's parameters do not fit its op: after the first two, it gets an array for each input, and "
        "then each option that the op recorded, by name, as in Tensor(..., n=n)."
    ),
    r"\bf\(\w+\).*\nTypeError: \S+ missing \d": (
        "f got a list: it takes each Tensor as an argument of its own, as in f(*tensors)."
    ),
    r"TypeError: operand 'Tensor' does not support ufuncs": (
        "A NumPy function on a Tensor: inside an op, give it `.data`. Elsewhere call your own op, such as "
        "exp(x), so that the step is recorded."
    ),
    r"AttributeError: 'Tensor' object has no attribute '(shape|ndim|T|mT|sum|mean|max|reshape|transpose)'": (
        "A Tensor is no array: read sizes from `.data.shape`, and compute with your own ops, such as "
        "reduce_sum(x). Only inside an op, or for a constant, compute with `.data`."
    ),
}


def stage(name: str) -> Callable[..., Callable[[Check], Check]]:
    """`@check(*needs)`, for the checks of one stage.

    A bug spoils all that is built on it. So when a check fails, the earlier stages are tried, and then the
    checks that it needs. The first of these to fail has the better explanation.
    """

    needed: dict[Check, list[Check]] = {}  # directly or not, the most basic first

    def check(*needs: Check) -> Callable[[Check], Check]:
        def decorate(own: Check) -> Check:
            needed[own] = [each for need in map(inspect.unwrap, needs) for each in (*needed[need], need)]

            @functools.wraps(own)
            def explained(work: Any) -> None:
                with np.errstate(all="ignore"), _noting_slips():
                    try:
                        own(work)
                    except Exception as error:
                        if isinstance(error, NotImplementedError) or getattr(error, "obj", None) is work:
                            raise  # a stub, or a name that the work lacks
                        _try_stages(STAGES[: STAGES.index(name)], work)
                        for need in needed[own]:
                            need(work)
                        raise

            return explained

        return decorate

    return check


@contextmanager
def _noting_slips() -> Iterator[None]:
    """The error goes on, with the student's line, and has the likely slip as a note."""
    try:
        yield
    except Exception as error:
        last = traceback.extract_tb(error.__traceback__, limit=-6)
        text = "".join(f"in {frame.name}\n{frame.line}\n" for frame in last)
        for pattern, message in SLIPS.items():
            if re.search(pattern, f"{text}{type(error).__name__}: {error}"):
                error.add_note(message)
        raise


@functools.cache
def names_in(name: str) -> dict[str, Any]:
    """What the file of a stage defines."""
    return runpy.run_path(str(Path(__file__).with_name(f"engine_{name}.py")), run_name=f"stage_{name}")


def _try_stages(names: Sequence[str], work: Any) -> None:
    for name in names:
        for check in [
            f for key, f in names_in(name).items() if key.startswith("check_") and key not in _COSTLY
        ]:
            try:
                inspect.unwrap(check)(work)
            except AssertionError as fault:
                raise AssertionError(
                    f"{fault} (A check of engine-{name.replace('_', '-')} finds it.)"
                ) from None
            except Exception:  # unfinished or crashing code there has no diagnosis to offer
                return


def random(*shapes: tuple[int, ...], seed: int = 0) -> list[Any]:
    rng = np.random.default_rng(seed)
    return [rng.normal(size=shape) for shape in shapes]


def close(got: Any, expected: Any, tolerance: float = 1e-5) -> bool:
    same_shape = got is not None and np.shape(got) == np.shape(expected)
    return same_shape and bool(np.allclose(got, expected, rtol=tolerance, atol=tolerance))


def mismatch(got: Any, expected: Any) -> str:
    """The two shapes, or else the entry that is most wrong."""
    if got is None or np.shape(got) != np.shape(expected):
        return (
            f"got {'None' if got is None else f'shape {np.shape(got)}'}, expected shape {np.shape(expected)}"
        )
    got, expected = np.asarray(got, float), np.asarray(expected, float)
    at = np.unravel_index(np.argmax(np.abs(got - expected)), got.shape)
    return f"got {got[at]:.6g}, expected {expected[at]:.6g}" + (f" at {list(map(int, at))}" if at else "")


def slopes(f: Function, arrays: Sequence[Any], g: Any) -> list[Any]:
    """The gradients of sum(g * f(*arrays)), by central differences."""
    arrays, h = [np.array(x, float) for x in arrays], 1e-6
    found = [np.zeros_like(x) for x in arrays]
    for x, dx in zip(arrays, found):
        for at, entry in np.ndenumerate(x.copy()):
            for sign in (1, -1):
                x[at] = entry + sign * h
                dx[at] += sign * np.sum(g * f(*arrays)) / (2 * h)
            x[at] = entry
    return found


def gradients(work: Any, f: Function, *arrays: Any) -> list[Any]:
    """What the engine gives as the gradients of the scalar f."""
    leaves = [work.Tensor(np.array(x, float)) for x in arrays]
    work.backward(f(*leaves))
    return [getattr(leaf, "grad", None) for leaf in leaves]


@contextmanager
def naming(kind: type[Exception], message: str, *words: str) -> Iterator[None]:
    """An exception of this kind is the symptom of a known bug, if it has one of any `words` given."""
    try:
        yield
    except kind as error:
        if words and not any(word in str(error) for word in words):
            raise
        raise AssertionError(message) from None


def verify_value(
    work: Any, text: str, out: Any, right: Any, arrays: Sequence[Any], suspects: Suspects
) -> None:
    assert isinstance(out, work.Tensor), f"Not a Tensor: {text} gave {type(out).__name__}."
    if not close(out.data, right, 1e-7):
        for message, suspect in suspects.items():
            assert not close(out.data, suspect(*arrays), 1e-7), message
        raise AssertionError(f"Wrong value: for {text}, {mismatch(out.data, right)}.")


def verify(
    work: Any,
    text: str,
    f: Function,
    reference: Function,
    inputs: Mapping[str, Any],
    forwards: Suspects | None = None,
    backwards: Suspects | None = None,
    misshapen: str | None = None,
) -> None:
    """Check `f` on Tensors against `reference` on arrays: its value, and its VJP for a random upstream g.

    `forwards` are wrong references. `backwards` are wrong rules, from (g, *arrays) to a list of gradients.
    `misshapen` is the message for gradients whose shapes do not fit.
    """
    arrays = [np.array(x, float) for x in inputs.values()]
    text += " with " + ", ".join(
        f"{n} of shape {x.shape}" if x.ndim else f"{n} = {x:g}" for n, x in zip(inputs, arrays)
    )
    leaves = [work.Tensor(x.copy()) for x in arrays]
    out, right = f(*leaves), reference(*arrays)
    verify_value(work, text, out, right, arrays, forwards or {})

    g = np.asarray(random(np.shape(right), seed=3)[0])
    weighted = out * work.Tensor(g.copy())
    loss = work.reduce_sum(weighted) if g.ndim else weighted
    try:
        with naming(ValueError, SHARED, "read-only"):
            work.backward(loss)
    except ValueError as error:
        assert not (misshapen and "broadcast" in str(error)), f"{misshapen} For {text}, NumPy says: {error}"
        raise

    for position, (name, leaf, expected) in enumerate(zip(inputs, leaves, slopes(reference, arrays, g))):
        if close(got := getattr(leaf, "grad", None), expected):
            continue
        seen = f"For {text}, the gradient of {name}: {mismatch(got, expected)}."
        assert got is not None and np.any(got), (
            f"The graph is cut: no gradient reaches {name} in {text}. A result must record the Tensors that "
            "it came from, and what is computed from `.data` alone is a constant."
        )
        assert np.shape(got) == expected.shape, f"{misshapen or 'Wrong shape:'} {seen}"
        for message, suspect in (backwards or {}).items():
            assert not close(got, suspect(g, *arrays)[position]), f"{message} {seen}"
        assert not close(got, slopes(reference, arrays, 1.0)[position]), (
            f"The upstream gradient is ignored: a rule multiplies its local derivative by g. {seen}"
        )
        raise AssertionError(f"Wrong gradient: it is none of the bugs that this check knows. {seen}")


def calls(f: Callable[[], object]) -> int:
    """How many functions run inside f. Unlike a time, this measure of work is the same on every machine."""
    count, outer = 0, sys.getprofile()

    def note(frame: object, event: str, argument: object) -> None:
        nonlocal count
        count += event in ("call", "c_call")

    sys.setprofile(note)
    try:
        f()
    finally:
        sys.setprofile(outer)
    return count


def repeated(step: Function, x: Any, times: int) -> Any:
    for _ in range(times):
        x = step(x)
    return x
