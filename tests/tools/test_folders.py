"""Inside tools/, imports point one way."""

from tests.test_imports import imports, sources

PREFIX = "tinygrad_nu.tools."
ORDER = ["cli", "bench", "by_hand", "course", "exercises", "train", "data"]  # and then the files beside them


def level(module):
    folder = module.removeprefix(PREFIX).partition(".")[0]
    return ORDER.index(folder) if folder in ORDER else len(ORDER)


def test_no_folder_imports_one_above_it():
    edges = [
        (name, target)
        for name, path in sources()
        for target in imports(name, path.read_text("utf-8"))
        if name.startswith(PREFIX) and target.startswith(PREFIX)
    ]
    assert {level(name) for name, _ in edges} == set(range(len(ORDER) + 1))
    assert [(name, target) for name, target in edges if level(target) < level(name)] == []
