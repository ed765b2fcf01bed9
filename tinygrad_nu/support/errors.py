"""The wording of the engine's errors: where it happened, on what, and how to fix it."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numpy.linalg import LinAlgError

from .modes import state
from .provenance import Place, Scope, is_library

if TYPE_CHECKING:
    from ..operation import Op
    from ..value import Value

SYMBOLS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "power": "**", "matmul": "@"}
_MATRIX_FAULTS = {  # by NumPy's words for them
    "Singular matrix": "the matrix is singular. Add a small multiple of np.eye(n) to it, or use pinv",
    "Matrix is not positive definite": "the matrix is not positive definite. If only rounding is to blame, "
    "add a small multiple of np.eye(n) to it",
}


def place(node: Value) -> str:
    """`blocks.1.attention (model.py:17)`: where a node was computed."""
    return str(Place.of(node.scope, node._site))


def here() -> str:
    return str(Place.now())


def mistake(message: str, kind: type[Exception] = ValueError) -> Exception:
    """An error of the caller's making. It names the module and the user's line."""
    error = kind(f"{here()}: {message}")
    vars(error)["is_mistake"] = True
    return error


def warn(message: str, kind: type[Warning] = RuntimeWarning) -> None:
    """Warn of what may be a mistake, at the user's line."""
    level, frame = 1, sys._getframe()
    while is_library(frame.f_globals.get("__name__", "")) and frame.f_back:
        level, frame = level + 1, frame.f_back
    warnings.warn(f"{here()}: {message}", kind, stacklevel=level)


def hide_library_frames(error: Exception) -> None:
    """Leave only the user's own frames in the traceback of a mistake. Any other error keeps all of them."""
    if not vars(error).get("is_mistake"):
        return
    entries, entry = [], error.__traceback__
    while entry:
        if not is_library(entry.tb_frame.f_globals.get("__name__", "")):
            entries.append(entry)
        entry = entry.tb_next
    for kept in reversed(entries):
        kept.tb_next, entry = entry, kept
    error.__traceback__ = entry


def operand_name(value: Value, scope: Scope | None) -> str | None:
    """The name that the user knows a value by, looking through a transposed or reshaped parameter."""
    while value.name is None and value.op.name in ("transpose", "reshape"):
        value = value.inputs[0]
    return value.name or (scope.name_of(value) if scope else None)


def full_name(value: Value, scope: Scope | None) -> str | None:
    """A value's own name, or a parameter's path from the outermost module."""
    return value.name or (scope.chain()[0].name_of(value) if scope else None)


def describe_call(op: Op, inputs: Sequence[Value], scope: Scope | None) -> str:
    """`x (2, 3) @ weight (4, 5)`, or `gather(x (3, 4), index (2,))`."""
    operands = [
        f"{operand_name(value, scope) or op.signature.input_name(position)} {value.shape}"
        for position, value in enumerate(inputs)
    ]
    if op.built_in and op.name in SYMBOLS:
        return f" {SYMBOLS[op.name]} ".join(operands)
    return f"{op.name}({', '.join(operands)})"


def explain(error: Exception, op: Op, inputs: Sequence[Value], options: dict[str, Any]) -> Exception:
    """A forward's error, as one of the same kind that says where it happened and on which operands."""
    kind = next(kind for kind in (LinAlgError, ValueError, IndexError, TypeError) if isinstance(error, kind))
    cause = _clash(op, inputs, options) if kind is ValueError else _unknown_option(op, options)
    if kind is LinAlgError:
        cause = _MATRIX_FAULTS.get(str(error))
    cause = cause or str(error).removeprefix(f"{here()}: ")  # an op inside a composite has named the place
    return mistake(f"{describe_call(op, inputs, state.scope)}: {cause}", kind)


def mixed_devices(op: Op, inputs: Sequence[Value]) -> Exception:
    return mistake(
        f"{describe_call(op, inputs, state.scope)}: these are on the devices "
        f'{", ".join(value.device for value in inputs)}. Bring them together with .to("cuda") or .to("cpu")',
        RuntimeError,
    )


def _unknown_option(op: Op, options: dict[str, Any]) -> str | None:
    """Such as PyTorch's `dim=`."""
    known = op.signature.options
    unknown = [name for name in options if name not in known]
    if unknown and known and op.built_in:  # a user's forward may take **options
        return f"{op.name} takes {', '.join(f'{name}=' for name in known)}, but not {unknown[0]}="
    return None


def _clash(op: Op, inputs: Sequence[Value], options: dict[str, Any]) -> str | None:
    """The two sizes that do not fit, where the op multiplies matrices or broadcasts."""
    shapes, name = [value.shape for value in inputs], op.built_in and op.name
    if name == "matmul":
        if not all(shapes):
            return "a matrix product needs at least one axis on each side; multiply by a scalar with *"
        left, right = shapes[0][-1], shapes[1][-2:][0]
        if left != right:
            return f"{left} != {right}"
    if name in ("matmul", "solve", "solve_triangular"):
        shapes = [shape[:-2] for shape in shapes]
    if name == "transpose" and isinstance(axes := options.get("axes"), tuple) and len(axes) < len(shapes[0]):
        return f"give the new order of all {len(shapes[0])} axes, not {axes}. To exchange two, use swapaxes"
    if name == "broadcast_to" and isinstance(options.get("shape"), tuple):
        return f"{shapes[0]} does not broadcast to {options['shape']}: only a size of 1 is repeated"
    if op.broadcasts or name == "masked_softmax":
        for back in range(1, max(map(len, shapes), default=0) + 1):
            sizes = list(dict.fromkeys(s[-back] for s in shapes if len(s) >= back and s[-back] != 1))
            if len(sizes) > 1:
                return (
                    f"{sizes[0]} != {sizes[1]}, so these shapes do not broadcast. Broadcasting lines "
                    "shapes up from the right, and repeats only a size of 1"
                )
    return None


def missing_rule(node: Value, name: str) -> Exception:
    return NotImplementedError(
        f"{place(node)}: {node.op.name} has no rule for its input {name}. "
        f'Declare one with @{node.op.name}.rule("{name}"), or detach that input'
    )


def not_a_value(node: Value, name: str, result: object) -> Exception:
    return TypeError(
        f"{place(node)}: {node.op.name}'s rule for {name} returned "
        f"{type(result).__name__}, not a Value. Write the rule in Value ops, without .numpy()"
    )


def wrong_shape(node: Value, position: int, gradient: Value) -> Exception:
    name, shape = node.op.signature.input_name(position), node.inputs[position].shape
    hint = "" if node.op.broadcasts else ". If the op broadcasts its inputs, declare it with broadcasts=True"
    return ValueError(
        f"{place(node)}: {node.op.name}'s rule for {name} returned shape "
        f"{gradient.shape}, but {name} has shape {shape}{hint}"
    )


def needs_upstream(output: Value) -> Exception:
    return mistake(
        f"a gradient is taken of one number, but this output has shape {output.shape}. "
        "Reduce it with .sum() or .mean(), or pass an upstream gradient of that shape"
    )


def no_graph() -> Exception:
    return RuntimeError(
        f"{here()}: this Value has no graph to backpropagate through. Either nothing that it was computed "
        "from has requires_grad=True, or it was computed under no_grad() or jit, or through .detach() or "
        ".numpy()"
    )


def check_differentiable(inputs: Sequence[Value]) -> None:
    if not isinstance(inputs, list | tuple):
        raise TypeError(f"{here()}: give the inputs as a list, as in gradients(y, [x])")
    for position, value in enumerate(inputs):
        if not getattr(value, "requires_grad", False):
            raise ValueError(
                f"{here()}: no ops were recorded for input {position}. "
                "Make it with Value(..., requires_grad=True) before computing the output"
            )
