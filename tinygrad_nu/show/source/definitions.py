"""What a printed module needs besides its main function: copies of forwards, and the numbers it holds."""

import ast
import inspect
from contextlib import suppress
from copy import deepcopy
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ...ir.python_text import Names, literal
from ...support.dtypes import Array
from ...support.provenance import instructions, is_library

SPELLED_OUT = 64  # an array with more entries is stored as its bytes


def stored(array: Array) -> str:
    """An expression that rebuilds `array` exactly."""
    first = array.flat[0] if array.size else None
    if array.size > 4 and array.tobytes() == np.full_like(array, first).tobytes():
        return f"np.full({array.shape}, {literal(first)})"
    if array.size <= SPELLED_OUT:
        return literal(array)
    digits = array.tobytes().hex()
    rows = "".join(f'    "{digits[start : start + 96]}"\n' for start in range(0, len(digits), 96))
    return f'np.frombuffer(bytearray.fromhex(\n{rows}), "{array.dtype.str}").reshape({array.shape})'


class Definitions:
    """Functions to print, each with the functions, modules and constants that it refers to."""

    def __init__(self, names: Names) -> None:
        self.imports = ["import numpy as np"]
        self.functions: list[str] = []
        self.constants: list[str] = []
        self._names = names
        self._known: dict[int, str] = {id(np): "np"}
        self._files: dict[str, ast.Module] = {}

    def name_of(self, thing: Any, wanted: str) -> str:
        """What the module calls `thing`, which is defined there from now on."""
        if id(thing) in self._known:
            return self._known[id(thing)]
        own_name = getattr(thing, "__name__", "")
        if vars(np).get(own_name) is thing and callable(thing):
            return f"np.{own_name}"
        node = self._syntax(thing.__code__) if isinstance(thing, FunctionType) else None
        self._known[id(thing)] = name = self._names.fresh(wanted)
        if node is not None:
            self.functions.append(self._copy(thing, node, name))
        elif isinstance(thing, ModuleType) and not is_library(own_name):
            self.imports.append(f"import {own_name}" + f" as {name}" * (name != own_name))
        else:
            self.constants.append(f"{name} = {_constant(thing, wanted)}")
        return name

    def _syntax(self, code: CodeType) -> ast.FunctionDef | ast.Lambda:
        """Where `code` is written. An `OSError` says that Python has no text for it."""
        if code.co_filename not in self._files:
            self._files[code.co_filename] = ast.parse("".join(inspect.findsource(code)[0]))
        found = [
            node
            for node in ast.walk(self._files[code.co_filename])
            if isinstance(node, ast.FunctionDef | ast.Lambda)
            and getattr(node, "name", "<lambda>") == code.co_name
            and min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
            == code.co_firstlineno
        ]
        if len(found) != 1:
            raise OSError(f"the text of {code.co_name} cannot be found")
        return found[0]

    def _copy(self, function: FunctionType, node: ast.FunctionDef | ast.Lambda, name: str) -> str:
        """The function without decorators or annotations, and with the module's names for what it uses."""
        statements: list[ast.stmt] = (
            node.body if isinstance(node, ast.FunctionDef) else [ast.Return(node.body)]
        )
        if is_library(function.__module__):
            statements = [statement for statement in statements if not _is_validation(statement)]
        copy = ast.parse("def f(): pass").body[0]
        assert isinstance(copy, ast.FunctionDef)
        copy.name, copy.args, copy.body = name, deepcopy(node.args), deepcopy(statements)
        used = _names_in(copy)
        outside = {key: thing for key, thing in outer_variables(function).items() if key in used}
        local = used - outside.keys()
        renamed = {key: self._unhidden(self.name_of(thing, key), local) for key, thing in outside.items()}
        for part in ast.walk(copy):
            if isinstance(part, ast.Name):
                part.id = renamed.get(part.id, part.id)
            elif isinstance(part, ast.arg):
                part.arg, part.annotation = renamed.get(part.arg, part.arg), None
            elif isinstance(part, ast.FunctionDef):
                part.returns = None
        keywords = function.__kwdefaults__ or {}
        copy.args.defaults = [self._default(default) for default in function.__defaults__ or ()]
        copy.args.kw_defaults = [
            self._default(keywords[part.arg]) if part.arg in keywords else None
            for part in copy.args.kwonlyargs
        ]
        return ast.unparse(copy)

    def _unhidden(self, name: str, local: set[str]) -> str:
        """`name`, or an alias if a local variable hides it: a global `_scale` is printed as `scale`."""
        alias = name
        while alias in local:
            alias = self._names.fresh(name)
        if alias != name:
            self.constants.append(f"{alias} = {name}")
        return alias

    def _default(self, thing: Any) -> ast.expr:
        text = self.name_of(thing, "default") if callable(thing) else literal(thing)
        return ast.parse(text, mode="eval").body


def outer_variables(function: FunctionType) -> dict[str, Any]:
    """The globals that `function` reads, and the variables that it closes over."""
    names = [load.argval for load in instructions(function.__code__) if load.opname == "LOAD_GLOBAL"]
    variables = {name: function.__globals__[name] for name in names if name in function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with suppress(ValueError):  # never assigned: only a branch that is not taken can read it
            variables[name] = cell.cell_contents
    return variables


def _is_validation(statement: ast.stmt) -> bool:
    """A built-in forward checks its inputs with `require_...` functions. Traced inputs have passed them."""
    return isinstance(statement, ast.Expr) and ast.unparse(statement).startswith("require_")


def _names_in(node: ast.AST) -> set[str]:
    parts = (part for part in ast.walk(node) if isinstance(part, ast.Name | ast.arg))
    return {part.id if isinstance(part, ast.Name) else part.arg for part in parts}


def _constant(thing: Any, name: str) -> str:
    try:
        return stored(thing) if isinstance(thing, np.ndarray) else literal(thing)
    except TypeError:
        raise TypeError(
            f"it uses {name}, a {type(thing).__name__}, but only functions, numbers, arrays and other "
            "packages' modules can be copied. Write the forward with those"
        ) from None
