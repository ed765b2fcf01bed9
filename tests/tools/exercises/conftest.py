import pytest

from tinygrad_nu.tools.cli.app import main


@pytest.fixture
def exercise(tmp_path, monkeypatch, capsys):
    """Run the command in an empty folder. Gives its exit status, standard output and standard error."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(["exercise", *map(str, arguments)])
        return stop.value.code, *capsys.readouterr()

    return run
