"""Running a `backward` that raised again, a statement at a time, so that its other lines earn credit."""

import ast
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from .gradient_names import by_tensor, key_of, tensor_of
from .submission import FAILURES, Explanation, Submission, definition


class Failure(NamedTuple):
    error: BaseException
    explanation: Explanation  # made while the variables were as at the error
    tensor: str | None = None  # whose gradient was being computed
    sources: Collection[str | None] = ()  # the tensors whose gradients the line builds on


class Salvage(NamedTuple):
    answers: dict[str, Any]
    failures: list[Failure]
    skipped: list[str]  # the tensors whose lines need the result of a line that raised


def salvage(
    backward: Callable[..., Any], arguments: dict[str, Any], tensors: Collection[str], submission: Submission
) -> Salvage | None:
    """None if the function's text is not at hand."""
    function = inspect.unwrap(backward)
    if not inspect.isfunction(function) or (tree := definition(function.__code__)) is None:
        return None
    code = function.__code__
    variables = {name: x for name, x in function.__globals__.items() if name not in code.co_varnames}
    variables |= {**inspect.getclosurevars(function).nonlocals, **arguments}
    statements, returned = _statements(tree)

    def tensor(target: str) -> str | None:
        if target in returned or "[" in target:
            return key_of(returned.get(target) or target.partition("[")[2], tensors)
        return tensor_of(target, tensors)

    def is_blank(name: str) -> bool:
        return name in variables and (
            variables[name] is ... or (variables[name] is None and bool(tensor(name)))
        )

    lost: set[str] = set()
    failures = []
    for i, statement in enumerate(statements):
        if not lost.isdisjoint(_read(statement)):
            lost |= _written(statement)
            continue
        if any(is_blank(name) for name in _read(statement)):  # it waits for a line to be written
            variables |= dict.fromkeys(_written(statement), ...)
            continue
        try:
            exec(compile(ast.Module([statement], []), code.co_filename, "exec"), variables)
        except SyntaxError:  # it holds a `return`, or the like, and cannot run alone
            return None
        except FAILURES as error:
            lost |= _written(statement)
            goal = next(filter(None, map(tensor, _affected(statements[i:]))), None)
            failures.append(
                Failure(error, submission.explain(error), goal, {*map(tensor, _sources(statements[: i + 1]))})
            )
        else:
            lost -= _written(statement)

    if isinstance(result := variables.get(_RESULT), Mapping):
        answers = by_tensor(result, tensors)
    else:
        written = sorted({target for statement in statements for target in _written(statement)} - lost)
        answers = {name: variables[x] for x in written if x in variables and (name := tensor(x))}
    missing = {tensor(target) for target in lost} - {failure.tensor for failure in failures}
    skipped = [name for name in tensors if name in missing and name not in answers]
    return Salvage(
        {name: x for name, x in answers.items() if name not in map(tensor, lost)}, failures, skipped
    )


_RESULT = "<result>"  # no variable of the student's can have this name


def _statements(tree: ast.FunctionDef) -> tuple[list[ast.stmt], dict[str, str]]:
    """The body, where `return {"h": a}` becomes an assignment for each key; and the key of each variable."""
    statements: list[ast.stmt] = []
    returned = {}
    for statement in tree.body:
        if not isinstance(statement, ast.Return):
            statements.append(statement)
            continue
        entries = _entries(statement.value)
        for key, value in entries.items():
            returned[f"<{key}>"] = key
            if isinstance(value, ast.Name):
                returned[value.id] = key
        targets = {f"<{key}>": value for key, value in entries.items()}
        for name, value in (targets or {_RESULT: statement.value or ast.Constant(None)}).items():
            assignment = ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], value), statement)
            statements.append(ast.fix_missing_locations(assignment))
        break
    return statements, returned


def _entries(result: ast.expr | None) -> dict[str, ast.expr]:
    if isinstance(result, ast.Dict):
        return {str(k.value): v for k, v in zip(result.keys, result.values) if isinstance(k, ast.Constant)}
    if isinstance(result, ast.Call) and ast.unparse(result.func) == "dict":
        return {keyword.arg: keyword.value for keyword in result.keywords if keyword.arg}
    return {}


def _variable(node: ast.AST) -> str | None:
    """`d_x` for `d_x[i]`. An entry of a dict, `grads["x"]`, counts as a variable of its own: `grads[x`."""
    if isinstance(node, ast.Subscript):
        if isinstance(node.slice, ast.Constant) and isinstance(node.slice.value, str):
            return f"{ast.unparse(node.value)}[{node.slice.value}"
        return _variable(node.value)
    return node.id if isinstance(node, ast.Name) else None


def _written(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef):
        return {statement.name}
    nodes = list(ast.walk(statement))
    targets = [node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store)]
    for node in nodes:  # np.add.at(d_x, ...) writes into its first argument
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(".at"):
            targets += node.args[:1]
    return set(filter(None, map(_variable, targets)))


def _read(statement: ast.stmt) -> set[str]:
    nodes = list(ast.walk(statement))
    sources = [node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Load)]
    sources += [node.target for node in nodes if isinstance(node, ast.AugAssign)]
    return set(filter(None, map(_variable, sources)))


def _sources(statements: list[ast.stmt]) -> set[str]:
    """What the last statement reads, and what that was computed from."""
    sources = _read(statements[-1])
    for statement in reversed(statements[:-1]):
        if not _written(statement).isdisjoint(sources):
            sources |= _read(statement)
    return sources


def _affected(statements: list[ast.stmt]) -> list[str]:
    """What the first statement writes, and then what is computed from that."""
    affected = sorted(_written(statements[0]))
    for statement in statements[1:]:
        if not _read(statement).isdisjoint(affected):
            affected += sorted(_written(statement))
    return affected
