"""Every Python example in the README and the manual runs, a page at a time."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "examples" / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
CODE = re.compile(r"^```.*?^```|`[^`\n]*`", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!https?:)([^)#]*)#?([^)]*)")


def text_of(page):
    return page.read_text(encoding="utf-8")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE.search(text_of(page))], ids=name_of)
def test_examples_run(page, tmp_path, monkeypatch):
    if "import onnxruntime" in text_of(page):
        pytest.importorskip("onnxruntime")
    script = tmp_path / "example.py"  # a real file, since errors and pictures quote source lines
    script.write_text("\n".join(EXAMPLE.findall(text_of(page))), encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    links = LINK.findall(CODE.sub("", text_of(page)))
    targets = [(page.parent / path if path else page, anchor) for path, anchor in links]
    assert [str(target) for target, _ in targets if not target.exists()] == []
    assert [
        (target.name, anchor) for target, anchor in targets if anchor not in anchors(target, anchor)
    ] == []


def anchors(page, wanted):
    """Those that GitHub gives a page's headings. The empty one is the top of any file."""
    headings = re.findall(r"^#+ (.*)", text_of(page), re.MULTILINE) if wanted else [""]
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
