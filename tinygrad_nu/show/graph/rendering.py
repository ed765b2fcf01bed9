"""Running Graphviz: the `dot` program where there is one, and otherwise the copy inside pygraphviz."""

import shutil
from pathlib import Path
from typing import Any

import graphviz


def render(source: str, format: str, engine: str = "dot") -> bytes:
    """Lay out DOT text, and return it as "svg", "png", "pdf" or another of Graphviz's formats."""
    if shutil.which("dot"):
        return bytes(graphviz.pipe(engine, format, source.encode()))
    try:
        import pygraphviz
    except ImportError:
        raise ImportError(
            'laying out a graph needs Graphviz: run `pip install "tinygrad_nu[draw]"`, or install Graphviz '
            "so that `dot` is on the PATH. DOT text (`.source`, or a path ending in .dot) needs neither"
        ) from None
    return bytes(pygraphviz.AGraph(string=source).draw(format=format, prog=engine))


class Picture(graphviz.Digraph):  # type: ignore[misc]
    """A `graphviz.Digraph` that also renders, and shows in a notebook, where `dot` is not installed."""

    def pipe(
        self, format: str | None = None, *arguments: Any, encoding: str | None = None, **options: Any
    ) -> Any:
        if shutil.which("dot"):
            return super().pipe(format, *arguments, encoding=encoding, **options)
        data = render(self.source, format or self.format, options.get("engine") or self.engine)
        return data.decode(encoding) if encoding else data

    def _render(self, engine: str, format: str, filepath: str, **options: Any) -> Any:
        """The step of `render()` and `view()` that turns the saved DOT file into a picture."""
        if shutil.which("dot"):
            return graphviz.render(engine, format, filepath, **options)
        target = Path(options.get("outfile") or f"{filepath}.{format}")
        target.write_bytes(render(self.source, format, engine))
        return str(target)
