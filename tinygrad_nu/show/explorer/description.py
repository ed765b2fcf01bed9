"""A graph and its pass as the page's script reads them. The parts refer to each other by index."""

from collections.abc import Iterable, Mapping
from typing import Any

from ...support.provenance import Site, Source
from ...value import Value
from .. import summaries
from ..graph.captions import Captions
from ..graph.outline import Box, Item, Outline
from ..steps import Step, whole_pass
from . import layout, tensors
from .loops import Preparations
from .tokens import attention_labels
from .wiring import Wiring


class Description:
    def __init__(
        self, outline: Outline, tokens: Iterable[object] | None, tangents: Mapping[Value, Any] | None
    ) -> None:
        self.outline, self.captions = outline, Captions(outline)
        self.names = {node: self._name(node) for node in outline.nodes}
        self.attention = attention_labels(outline, tokens)
        items: list[Item] = [*outline.page.inwards(), *outline.nodes]
        self.index = {item: n for n, item in enumerate(items)}
        self.output = output = outline.outputs[0]
        self.is_forward = tangents is not None
        has_pass = output.requires_grad or self.is_forward
        self.steps, self.derivatives = whole_pass(output, tangents, self.names) if has_pass else ({}, {})
        # What a node's derivative is before any step has added to it.
        self.seeds = {x: self.derivatives.get(x) for x in tangents or [output]}
        self.wiring = Wiring(outline, self.index, {use: step.number for use, step in self.steps.items()})
        self.tensors = tensors.Tensors()

    def whole(self) -> dict[str, Any]:
        items = [self._box(item) if isinstance(item, Box) else self._node(item) for item in self.index]
        steps = [self._step(step) for step in self.steps.values()]
        self.tensors.favoured = {self.tensors.refer(self.outline.arrays[node]) for node in self.attention}
        self.tensors.masked = {self.tensors.refer(self.outline.arrays[x]) for x in self.captions.masked}
        return {
            "nodeSize": {"width": layout.NODE_WIDTH, "height": layout.NODE_HEIGHT},
            "colours": [summaries.colour(shade) for shade in tensors.SHADES],
            "mostEntries": tensors.MOST_ENTRIES,
            "isForward": self.is_forward,
            "output": self.index[self.output],
            "items": items,
            "looseEdges": self.wiring.loose_edges(),
            "steps": steps,
            "tensors": self.tensors.described(),
        }

    def _name(self, node: Value) -> str:
        """The name on the node, such as h_7, with its whole path if it is the end of one."""
        whole, short = self.captions.name(node), self.captions.short_name(node)
        return whole if whole.endswith(short) else short

    def _node(self, node: Value) -> dict[str, Any]:
        step = next((self.steps[node, n] for n in range(len(node.inputs)) if (node, n) in self.steps), None)
        return {
            **self.captions.of(node)._asdict(),
            "name": self.names[node],
            "op": node.op.name,
            "formula": step and step.forward,
            "parent": self.index[self.outline.home[node]],
            "inputs": [self.index[value] for _, value in self.outline.inputs(node)],
            "source": _cited(node._site),
            "layerSource": _cited(node._layer_site),
            "value": self.tensors.refer(self.outline.arrays[node]),
            "seed": self.tensors.refer(self.seeds.get(node)),
            "derivative": self.tensors.refer(self.derivatives.get(node)),
            "attention": self.attention.get(node),
        }

    def _box(self, box: Box) -> dict[str, Any]:
        result = self.outline.result(box)
        caption = box.caption if isinstance(box, Preparations) else self.captions.of(box)
        names = {"reshapes": self.names.get(result), "middle": "".join(caption.notes[:1])}
        return {
            **caption._asdict(),
            "name": names.get(box.role) or box.title,
            "op": box.kind,
            "role": box.role,
            "isOpenAtFirst": _is_open_at_first(box),
            "parent": box.parent and self.index[box.parent],
            "result": self.index[result],
            "layout": self.wiring.inside(box),
        }

    def _step(self, step: Step) -> dict[str, Any]:
        return {
            "node": self.index[step.node],
            "giver": self.index[step.input if self.is_forward else step.node],
            "receiver": self.index[step.receiver],
            "rule": step.rule,
            "arriving": self.tensors.refer(step.arriving._array),
            "adds": self.tensors.refer(step.adds._array),
            "after": self.tensors.refer(step.after._array),
            "summedFrom": step.summed_from and str(step.summed_from),
            "contribution": step.contribution,
            "contributions": step.contributions,
        }


def _is_open_at_first(box: Box) -> bool:
    """The page opens a model to show its layers, and a loop to show its first and last steps."""
    if box.parent is None:
        return True
    if box.role == "module" and box.parent.parent is None:
        return any(isinstance(part, Box) and part.role != "reshapes" for part in box.members)
    return box.role == "repetition" and _is_open_at_first(box.parent)


def _cited(site: Site | None) -> list[str] | None:
    return site and [str(source := Source.at(site)), source.text]
