"""A notebook that is handed in, as the Python that "Run all" would have run before it was graded."""

import ast
import json
import linecache
import re
from pathlib import Path
from types import CodeType
from typing import NamedTuple

# IPython's own lines: `%pip install`, `!ls`, `files = !ls`, `?np.sum` and `np.sum?`
_MAGIC = re.compile(
    r"^([ \t]*)(?:(?:\w+ *= *)?(?:%+[A-Za-z]|!(?!=)).*|\?+[\w.]+ *$|[\w.]+\?+ *$)", re.MULTILINE
)


class Cell(NamedTuple):
    label: str  # stands for a file's name in messages
    text: str

    def tree(self) -> ast.Module:
        try:
            return ast.parse(self.text, self.label)
        except SyntaxError:
            return ast.parse(_MAGIC.sub(r"\1pass", self.text), self.label)

    def grades(self, exercise: str) -> bool:
        """Does it call `grade` with this exercise's name, or the path of its file?"""
        try:
            paths = [path for statement in self.tree().body for path in _graded(statement)]
        except (SyntaxError, ValueError):
            return False
        return any(Path(path).stem.replace("_", "-") == exercise for path in paths)

    def compiled(self) -> CodeType:
        """Without its magics, and without its own calls of the grader."""
        linecache.cache[self.label] = (len(self.text), None, self.text.splitlines(keepends=True), self.label)
        body = [statement for statement in self.tree().body if not _graded(statement)]
        return compile(ast.Module(body, []), self.label, "exec")


def cells(path: Path, exercise: str) -> list[Cell]:
    """The code cells, up to the last that grades this exercise: a later exercise may reuse its names."""
    try:
        found = [
            Cell(f"<{path.name}, cell {number}>", "".join(cell["source"]))
            for number, cell in enumerate(json.loads(path.read_bytes())["cells"], 1)
            if cell["cell_type"] == "code"
        ]
    except (ValueError, KeyError, TypeError):
        raise ValueError(f"{path.name} is not a notebook. Save or download it again, as .ipynb.") from None
    return found[: max((i + 1 for i, cell in enumerate(found) if cell.grades(exercise)), default=len(found))]


def _graded(statement: ast.stmt) -> list[str]:
    """The exercises that a statement names in calls of `grade`."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return []
    return [
        name.value
        for call in ast.walk(statement)
        if isinstance(call, ast.Call) and ast.unparse(call.func).rpartition(".")[2] == "grade"
        for name in call.args[:1] or [word.value for word in call.keywords if word.arg == "exercise"]
        if isinstance(name, ast.Constant) and isinstance(name.value, str)
    ]
