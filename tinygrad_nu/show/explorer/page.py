"""`tn.explore`: one web page, with nothing to fetch, for browsing a graph and stepping through its pass."""

import html
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from ...backward import topological_order
from ...support.atomic_writes import replacing
from ...support.printing import printable
from ...value import Value
from ..graph.grouping import grouped
from ..graph.outline import Outline
from ..naming import is_number
from .description import Description
from .loops import with_preparations

MOST_NODES = 50_000
STYLES = ("page", "graph", "panel")
SCRIPTS = (
    *("graph", "elements", "entries", "heat_maps", "trouble", "search"),  # the data
    *("arrange", "camera", "node_view", "edge_view", "scene", "minimap"),  # the picture
    *("tensor_view", "attention_view", "panel"),
    *("actions", "pointer", "controls"),
)


@dataclass(frozen=True, repr=False)
class Page:
    """The explorer's HTML, and the file that it was written to. It shows in a notebook."""

    html: str
    path: Path | None

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 680px; border: 1px solid #cbd2d9"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'

    @printable
    def __repr__(self) -> str:
        return f"<explorer page{f' in {self.path}' if self.path else ''}>"


def explore(
    value: Value,
    path: str | os.PathLike[str] | None = None,
    *,
    tokens: Iterable[object] | None = None,
    tangents: Mapping[Value, Any] | None = None,
) -> Page:
    """Make a page for browsing the graph behind `value`, and write it to `path` if there is one.

    The page has a backward pass of its own, from the sum of `value`, or with `tangents={x: dx}` a pass in
    forward mode. No `.grad` is touched. `tokens` labels the positions of attention maps: a list, or a list
    of lists for a batch.
    """
    if not isinstance(value, Value):
        raise TypeError(f"explore takes one Value, such as a model's loss, not {type(value).__name__}")
    if (count := sum(not is_number(node) for node in topological_order(value))) > MOST_NODES:
        raise ValueError(
            f"this graph is too big to explore: it has {count:,} nodes, and the limit is "
            f"{MOST_NODES:,}. Run fewer steps or layers, or fold its modules with tn.draw(value, depth=1)"
        )
    graph = json.dumps(
        Description(with_preparations(grouped(Outline([value]))), tokens, tangents).whole(),
        separators=(",", ":"),
    )
    text = Template(_asset("page.html")).substitute(
        style="\n".join(_asset(f"{name}.css") for name in STYLES),
        graph=graph.replace("<", "\\u003c"),  # so that no name can end the script element
        script="\n".join(_asset(f"{name}.js") for name in SCRIPTS),
    )
    page = Page(text, None if path is None else Path(path))
    if page.path is not None:
        with replacing(page.path, "page") as partial:
            partial.write_text(text, encoding="utf-8")
    return page


def _asset(name: str) -> str:
    return (files(__package__) / "web" / name).read_text(encoding="utf-8")
