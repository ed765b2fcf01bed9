"""Installed as users install it: in a new environment, with no `dot` or C compiler, beside their files."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parent.parent

PROGRAM = """
import models
import tinygrad_nu as tn
from tinygrad_nu import models as ours, nn

layer: nn.Linear = nn.Linear(2, 1)
double = tn.jit(lambda x: 2 * x)
print(models.MINE, ours.ConvNet.__name__, double([21.0]).item(), double.backend)
"""


class Home:
    """A user's folder, and an environment whose programs are the only ones on the PATH."""

    def __init__(self, folder):
        venv.create(folder / "env", with_pip=True)
        self.folder, self.bin = folder, folder / "env" / ("Scripts" if os.name == "nt" else "bin")
        (folder / "models.py").write_text("MINE = 'mine'\n")
        (folder / "program.py").write_text(PROGRAM)

    def install(self, *requirements):
        subprocess.run([self.bin / "pip", "install", "-q", *requirements], check=True)

    def run(self, program, *arguments):
        kept = {name: value for name, value in os.environ.items() if name not in ("CC", "PYTHONPATH")}
        settings = kept | {"PATH": str(self.bin), "TINYGRAD_NU_CACHE": str(self.folder / "cache")}
        command = [self.bin / program, *arguments]
        return subprocess.run(command, cwd=self.folder, env=settings, capture_output=True, text=True)


def test_a_wheel_with_no_extras_and_the_oldest_numpy(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT, source, symlinks=True, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    subprocess.run([sys.executable, "-m", "build", "-o", tmp_path, source], check=True, capture_output=True)
    shutil.rmtree(source)
    home = Home(tmp_path)
    home.install(*tmp_path.glob("*.whl"), "mypy", *["numpy==2.0.*"] * (sys.version_info < (3, 13)))

    assert home.run("python", "program.py").stdout == "mine ConvNet 42.0 numpy\n"
    tour = home.run("tinygrad-nu", "tour")
    assert tour.returncode == 0, tour.stderr
    assert "tinygrad_nu[draw]" in tour.stdout + tour.stderr
    hub = home.run("tinygrad-nu", "generate", "distilbert/distilgpt2", "--prompt", "a")
    assert (hub.returncode, "tinygrad_nu[hub]" in hub.stderr) == (2, True)
    assert home.run("tinygrad-nu", "exercise", "start", "matmul").returncode == 0
    assert home.run("tinygrad-nu", "course", "lessons").returncode == 0
    assert (tmp_path / "lessons" / "13_build_an_engine.ipynb").is_file()

    assert home.run("mypy", "program.py").returncode == 0
    (tmp_path / "wrong.py").write_text("from tinygrad_nu import nn\nnn.Linear('2', 1)\n")
    assert "arg-type" in home.run("mypy", "wrong.py").stdout


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_a_git_url_with_the_extras_that_bring_graphviz_and_a_compiler(tmp_path):
    home = Home(tmp_path)
    home.install(f"tinygrad_nu[draw,cc] @ git+file://localhost{ROOT}")

    assert home.run("python", "program.py").stdout == "mine ConvNet 42.0 c\n"
    tour = home.run("tinygrad-nu", "tour")
    assert tour.returncode == 0, tour.stderr
    assert {".svg", ".html"} <= {path.suffix for path in (tmp_path / "tour").iterdir()}
