"""A graph as pictures see it: its nodes sorted into nested boxes, one for each call of a module."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ...operation import CONSTANT
from ...support.devices import to_host
from ...support.provenance import ModuleLike, Scope
from ...value import Value
from ..naming import as_name, is_number, nodes_behind

# A repetition holds its first step, a middle with the steps between, and its last step. The rest are
# drawn as one op or leaf: a run of reshapes, the ops of a formula, several formulas alike, many weights.
Role = Literal["module", "repetition", "middle", "step", "reshapes", "formula", "formulas", "weights"]
RESHAPES = {"reshape", "swapaxes", "transpose", "moveaxis", "expand_dims", "squeeze"}


@dataclass(eq=False, repr=False)
class Box:
    """One call of a module, the ops that differentiate it, or a group. The page is the outermost box."""

    parent: Box | None = None
    depth: int = 0  # the least `depth` of a drawing in which it is open; a group has its parent's
    module: ModuleLike | None = None
    path: str = ""
    order: int = 0  # of the derivative that its ops compute
    members: list[Value | Box] = field(default_factory=list)  # what lies directly inside
    nodes: list[Value] = field(default_factory=list)  # all that lies inside, each node after its inputs
    role: Role = "module"
    steps: range = range(0)  # the numbers of the steps that it stands for, in a repetition
    shared: set[Value] = field(default_factory=set)  # what the steps of a repetition all read
    steps_differ: bool = False

    @property
    def kind(self) -> str:
        return type(self.module).__name__ if self.role == "module" else self.role

    @property
    def title(self) -> str:
        if self.role == "repetition":
            return f"{len(self.steps)} " + (f"× {self.each_step()[0].kind}" if self.is_of_blocks else "steps")
        if self.role in ("middle", "step"):
            return f"× {len(self.steps)}" if self.role == "middle" else f"step {self.steps[0]}"
        name = as_name(self.path) or self.kind
        return f"{'∇' * self.order} {name}" if self.order else name

    @property
    def is_of_blocks(self) -> bool:
        """Are the steps of this repetition or middle calls of different modules?"""
        return len({id(step.module) for step in self.each_step()}) > 1

    @property
    def is_one_formula(self) -> bool:
        """Is this a step with one op or formula, which its caption can state in full?"""
        ops = [item for item in self.members if isinstance(item, Box) or item.inputs]
        return (
            self.role == "step" and len(ops) == 1 and (isinstance(ops[0], Value) or ops[0].role == "formula")
        )

    @property
    def parameters(self) -> str:
        """Their count in words, or nothing if there are none."""
        parameters = self.module.named_parameters() if self.module is not None and not self.order else ()
        count = sum(parameter.size for _, parameter in parameters)
        return f"{count:,} parameter{'s' * (count > 1)}" if count else ""

    def outwards(self) -> Iterator[Box]:
        """This box, and each that holds it."""
        box: Box | None = self
        while box is not None:
            yield box
            box = box.parent

    def inwards(self) -> Iterator[Box]:
        """This box, and each that it holds."""
        yield self
        for item in self.members:
            if isinstance(item, Box):
                yield from item.inwards()

    def each_step(self) -> list[Box]:
        """Of a repetition or a middle, in order."""
        parts = [item for item in self.members if isinstance(item, Box)]
        return [step for part in parts for step in (part.each_step() if part.role == "middle" else [part])]


Item = Value | Box  # what one drawn node can stand for


def nodes_of(item: Item) -> list[Value]:
    return item.nodes if isinstance(item, Box) else [item]


def whole_weight(value: Value) -> Value | None:
    """The leaf that requires a gradient, if this is one, or a slice or a transpose of one."""
    while len(value.inputs) == 1 and (value.op.name in RESHAPES or value.op.name == "getitem"):
        value = value.inputs[0]
    return value if value.is_leaf and value.requires_grad else None


def common_box(first: Box, second: Box) -> Box:
    """The innermost box that holds both."""
    outer = set(second.outwards())
    return next(box for box in first.outwards() if box in outer)


class Outline:
    """Everything that `outputs` were computed from, and the box in which each node lies."""

    def __init__(self, outputs: Sequence[Value]) -> None:
        self.outputs = list(outputs)
        self.nodes = [x for x in nodes_behind(outputs) if not is_number(x) or any(x is o for o in outputs)]
        self.users: dict[Value, list[Value]] = {node: [] for node in self.nodes}
        arrays = {node: node._array for node in self.nodes}
        for node in self.nodes:
            for position, value in self.inputs(node):
                self.users[value].append(node)
                arrays[value] = node._read[position]  # a leaf may have been updated since
        self.arrays = {node: to_host(array) for node, array in arrays.items()}

        self.page = Box()
        self.boxes: dict[tuple[Scope, int], Box] = {}
        self.home: dict[Value, Box] = {}
        self.pieces: dict[Value, Value] = {}  # for a stretch of a sequence that is only cut further, that
        self.wholes: dict[Value, Value] = {}  # for a slice that is drawn as what it was cut from, that
        self.parameter_names: dict[Value, str] = {}
        self._differentiating: set[Scope] = set()  # their gradients' ops lie inside them, and not beside
        self._place_ops()
        self._place_leaves()
        self._move_inputs_out()
        self.fill_boxes()

    def inputs(self, node: Value) -> list[tuple[int, Value]]:
        """The inputs that have an edge, with their positions."""
        return [(position, value) for position, value in enumerate(node.inputs) if not is_number(value)]

    def result(self, item: Item) -> Value:
        """The node whose numbers the item shows: for a box, the last that it hands on."""
        if isinstance(item, Value):
            return item
        handed_on = (node for node in reversed(item.nodes) if node.inputs and self.users_outside(node, item))
        return next(handed_on, item.nodes[-1])

    def users_outside(self, node: Value, box: Box) -> list[Value]:
        return [user for user in dict.fromkeys(self.users[node]) if box not in self.home[user].outwards()]

    def member(self, node: Value, box: Box) -> Item:
        """The member of `box` that is the node, or holds it."""
        return next((inner for inner in self.home[node].outwards() if inner.parent is box), node)

    def enclose(self, role: Role, items: Sequence[Item]) -> Box:
        """Put items that lie side by side into a new box. The boxes around it then need `fill_boxes`."""
        parent = items[0].parent if isinstance(items[0], Box) else self.home[items[0]]
        assert parent is not None
        nodes = [node for item in items for node in nodes_of(item)]
        box = Box(parent, parent.depth, role=role, members=[*items], nodes=nodes)
        for item in items:
            if isinstance(item, Box):
                item.parent = box
            else:
                self.home[item] = box
        return box

    def _place_ops(self) -> None:
        orders: dict[Value, int] = {}
        for node in self.nodes:
            if node.inputs:
                orders[node] = orders.get(node.origin[0], 0) + 1 if node.origin else 0
        for node, order in orders.items():  # a call that uses a gradient of its own ops took that gradient
            for x in node.inputs:
                if orders.get(x, 0) > order and node.scope and x.scope:
                    self._differentiating |= set(node.scope.chain()).intersection(x.scope.chain())
        for node, order in orders.items():
            self.home[node] = self._box(node.scope, order)

    def _box(self, scope: Scope | None, order: int) -> Box:
        if scope is None:
            return self.page
        order = 0 if scope in self._differentiating else order
        if (scope, order) not in self.boxes:
            parent = self._box(scope.parent, order)
            # A library function such as a loss is one op to its caller, so it opens with the layers.
            depth = parent.depth + (2 if scope.is_function and not parent.depth else 1)
            self.boxes[scope, order] = Box(parent, depth, scope.module, scope.path, order)
        return self.boxes[scope, order]

    def _place_leaves(self) -> None:
        """A leaf lies in the innermost box that holds all its users."""
        scopes = {box: scope for (scope, _), box in self.boxes.items()}
        for leaf in [node for node in self.nodes if node.is_leaf]:
            homes = [self.home[user] for user in self.users[leaf]] or [self.page]
            homes = [box for box in homes if not box.order] or homes
            self.home[leaf] = home = functools.reduce(common_box, homes)
            outermost = list(homes[0].outwards())[-2:-1]  # owns a parameter that several calls share
            names = (scopes[box].own_name(leaf) for box in [*home.outwards(), *outermost] if box in scopes)
            if name := next(filter(None, names), None):
                self.parameter_names[leaf] = as_name(name)

    def _move_inputs_out(self) -> None:
        """The model's input, and any leaf that the user named or asks a gradient of, lies on the page."""
        fed = {  # the boxes that take a result from outside
            box
            for node in self.nodes
            if node.inputs
            for user in self.users[node]
            for box in set(self.home[user].outwards()).difference(self.home[node].outwards())
        }
        carries_data: set[Value] = set()  # the ops that depend on more than parameters
        for node in self.nodes:
            inputs = [value for _, value in self.inputs(node) if value not in self.parameter_names]
            data = [value for value in inputs if value.is_leaf]
            is_first = carries_data.isdisjoint(inputs)
            for leaf in data:
                is_input = is_first and self.home[leaf] not in fed
                is_named = leaf.name is not None and leaf.op is not CONSTANT
                is_filled = leaf.size > 1 and not any(
                    self.arrays[leaf].strides
                )  # as a layer's first state is
                if ((is_input or is_named) and not is_filled) or leaf.requires_grad:  # not masks or tables
                    self.home[leaf] = self.page
            if data or not is_first:
                carries_data.add(node)

    def fill_boxes(self) -> None:
        """List what lies in each box, according to `home` and `parent`."""
        boxes = {box for home in set(self.home.values()) for box in home.outwards()}
        for box in boxes:
            box.members, box.nodes = [], []
        for node in self.nodes:
            self.home[node].members.append(node)
            for box in self.home[node].outwards():
                if box.parent is not None and not box.nodes:
                    box.parent.members.append(box)
                box.nodes.append(node)
        for box in [box for box in boxes if box.role in ("repetition", "middle")]:
            box.members.sort(key=lambda item: item.steps.start if isinstance(item, Box) else 0)
