"""What the user's source calls the operands of an op: `W` in `x @ W`, though the function has returned."""

import ast
import linecache
from functools import lru_cache
from types import CodeType

from ..support.provenance import is_library
from ..value import Value

Span = tuple[int | None, ...]  # first line, last line, first column, last column
MODULES = ("tn", "np", "F", "tinygrad_nu", "numpy")  # as they are usually imported
OPERATORS = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
    ast.MatMult: "matmul",
}


def place_of(node: Value, in_layer: bool = False) -> tuple[CodeType, Span] | None:
    """The expression that made a node. Its instruction will not do: that moves as Python warms up."""
    site = node._layer_site if in_layer else node._site
    return site and (site[0], _spans(site[0])[site[1] // 2])


@lru_cache(maxsize=64)
def _spans(code: CodeType) -> list[Span]:
    return list(code.co_positions())


def operand_names(node: Value) -> list[str | None]:
    """A word or `None` for the first inputs of a node. There are none unless the user wrote this very op."""
    operands: list[ast.expr] = []
    match _expression(node):
        case ast.BinOp(left, operator, right) | ast.AugAssign(left, operator, right):
            operands = [left, right] if OPERATORS.get(type(operator)) == node.op.name else []
        case ast.Subscript(whole) if node.op.name in ("getitem", "gather"):
            return [_word(whole)]
        case ast.Attribute(whole, "T" | "mT"):
            operands = [whole]
        case ast.Call(ast.Name(function), arguments) if function == node.op.name:
            operands = arguments
        case ast.Call(ast.Attribute(owner, function), arguments) if function == node.op.name:
            is_module = isinstance(owner, ast.Name) and owner.id in MODULES
            is_method = hasattr(Value, function) and len(arguments) < len(node.inputs)
            operands = arguments if is_module else [owner, *arguments] if is_method else []
    is_unpacked = any(isinstance(x, ast.Starred | ast.List | ast.Tuple) for x in operands)
    return [] if is_unpacked or node.op.signature.rest else [_word(x) for x in operands]


def called_function(node: Value) -> str | None:
    """The library function that the user called, if it made this node as one of its ops: `avg_pool2d`."""
    if node.scope is not None and is_library(type(node.scope.module).__module__):
        return None
    match _expression(node):
        case ast.Call(ast.Attribute(ast.Name(owner), function)) if owner in MODULES:
            return function
    return None


def _expression(node: Value) -> ast.AST | None:
    if (place := place_of(node)) is None:
        return None
    return _expressions("".join(linecache.getlines(place[0].co_filename))).get(place[1])


@lru_cache(maxsize=8)
def _expressions(source: str) -> dict[Span, ast.AST]:
    try:
        tree = ast.parse(source)
    except SyntaxError:  # the file has been edited since it ran
        return {}
    found = (x for x in ast.walk(tree) if isinstance(x, ast.expr | ast.AugAssign))
    return {(x.lineno, x.end_lineno, x.col_offset, x.end_col_offset): x for x in found}


def _word(operand: ast.expr) -> str | None:
    """`W`, for `W`, `self.W`, `weights["W"]` and `W[i]`."""
    match operand:
        case ast.Name(word) | ast.Attribute(_, word) | ast.Subscript(_, ast.Constant(str(word))):
            return word if word not in ("T", "mT", "data", "grad") and not word.startswith("_") else None
        case ast.Subscript(whole):
            return _word(whole)
    return None
