"""The release's own examples and lessons, taken from its commit, run unchanged."""

import runpy
import shutil
import subprocess

import matplotlib.pyplot as plt
import pytest

from tests.test_docs import EXAMPLE, ROOT

pytestmark = pytest.mark.slow
RELEASE = "d4e3ac6"


def git(*arguments):
    return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, encoding="utf-8").stdout


def released_programs():
    paths = (
        git("ls-tree", "-r", "--name-only", RELEASE, "README.md", "docs").split()
        if shutil.which("git")
        else []
    )
    if not paths:
        return [
            pytest.param("", marks=pytest.mark.skip(reason=f"this copy has no history with commit {RELEASE}"))
        ]
    with_examples = git("grep", "-l", "^```python$", RELEASE, "--", "README.md", "docs").split()
    return [path for path in paths if path.endswith(".py") or f"{RELEASE}:{path}" in with_examples]


@pytest.mark.parametrize("path", released_programs())
def test_a_released_program_runs(path, tmp_path, monkeypatch):
    text = git("show", f"{RELEASE}:{path}")
    code = text if path.endswith(".py") else "\n".join(EXAMPLE.findall(text))
    assert "import " in code
    (script := tmp_path / "example.py").write_text(code, "utf-8")
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    runpy.run_path(str(script), run_name="__main__")
    plt.close("all")
