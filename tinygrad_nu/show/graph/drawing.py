"""`tn.draw`: the graph as a Graphviz picture, with reverse or forward mode on its edges if you ask."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from ...support.atomic_writes import replacing
from ...value import Value
from . import digraph
from .flows import Flow
from .rendering import Picture, render
from .views import Views

FORMATS = (".svg", ".png", ".pdf", ".dot")


def draw(
    value: Value | Sequence[Value],
    path: str | os.PathLike[str] | None = None,
    depth: int | None = None,
    backward: bool = False,
    *,
    tangents: Mapping[Value, Any] | None = None,
    fold: bool = True,
    numbers: bool | None = None,
    direction: Literal["right", "down", "left", "up"] | None = None,
    frames: bool = False,
) -> Picture:
    """Draw all that `value`, or a list of `Value`s, was computed from. The result shows in a notebook.

    `path` ends in .svg, .png, .pdf or .dot. By default the picture shows as much as is legible on a slide:
    `depth` fixes how many levels of modules are open, `fold=False` shows every step of a loop, `numbers`
    shows or hides the numbers, and a `direction` keeps the graph in one straight run.

    The nodes show whatever `.grad` holds. With `backward=True` they show a backward pass of the drawing's
    own, which changes no `.grad`, and with `tangents={x: dx}` forward mode. `frames=True` writes either pass
    step by step, as pass-00.svg, pass-01.svg and so on for the path pass.svg, and returns the last frame.

    >>> x = Value(3.0, requires_grad=True, name="x")
    >>> draw(x * x).source.count("->")
    2
    """
    outputs: list[Any] = list(value) if isinstance(value, list | tuple) else [value]
    _require_one_pass(outputs, backward, tangents is not None)
    if path is not None and Path(path).suffix.lower() not in FORMATS:
        raise ValueError(f"cannot tell the format of {str(path)!r}: end it in one of {', '.join(FORMATS)}")
    if depth is not None and (type(depth) is not int or depth < 0):
        raise ValueError(f"depth is how many levels of modules to open: 0, 1, 2 and so on, not {depth!r}")
    if direction not in (None, *digraph.DIRECTIONS):
        raise ValueError(f"direction is one of {', '.join(map(repr, digraph.DIRECTIONS))}, not {direction!r}")
    if frames and (path is None or not (backward or tangents is not None)):
        raise ValueError(
            "frames=True writes a file for each step: give a path, and backward=True or tangents="
        )

    views = Views(outputs, Flow.of(outputs, backward, tangents), numbers, direction)
    view = views.folded(depth) if fold else views.unfolded(depth)
    pictures = digraph.frames(view) if frames else [digraph.picture(view)]
    if path is not None:
        whole, digits = Path(path), max(2, len(str(len(pictures) - 1)))
        for number, picture in enumerate(pictures):
            _write(picture, whole.with_stem(f"{whole.stem}-{number:0{digits}}") if frames else path)
    return pictures[-1]


def _require_one_pass(outputs: list[Any], backward: bool, forward: bool) -> None:
    others = [type(output).__name__ for output in outputs if not isinstance(output, Value)]
    if others or not outputs:
        given = others[0] if others else "an empty list"
        raise TypeError(f"draw takes a Value, such as a model's loss, or a list of them, not {given}")
    if backward and forward:
        raise ValueError(
            "backward=True is reverse mode and tangents= is forward mode: draw a picture of each"
        )
    if backward and len(outputs) > 1:
        raise ValueError("backward=True starts from one Value: draw them one at a time, or draw their sum")
    if forward and len(outputs) > 1:
        raise ValueError("tangents= ends at one Value: draw them one at a time, or draw their stack")


def _write(picture: Picture, path: str | os.PathLike[str]) -> None:
    format = Path(path).suffix.lower()[1:]
    if format == "png":
        picture = picture.copy()
        picture.graph_attr.update(dpi="144", size="100,100")  # sharp on a slide, and not too big for Cairo
    encoded = str(picture.source).encode() if format == "dot" else render(picture.source, format)
    with replacing(path, "picture") as partial:
        partial.write_bytes(encoded)
