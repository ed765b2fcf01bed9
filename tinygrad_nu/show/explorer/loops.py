"""What keeps a long loop readable in the explorer: one box for its preparations, and no fans of edges."""

from collections.abc import Iterator

from ...value import Value
from ..graph.captions import Caption, note
from ..graph.outline import Box, Item, Outline

MOST_PREPARATIONS = 8  # items that stay unfolded before a loop
LONGEST_FAN = 4  # the most steps of a loop that each get an edge from a shared weight

Use = tuple[Value, int]  # a node, and one of its inputs by position


class Preparations(Box):
    """What only a loop reads, such as the ops that cut a sequence into steps and a weight into gates."""

    @property
    def kind(self) -> str:
        return "ops"

    @property
    def title(self) -> str:
        return "before the loop"

    @property
    def caption(self) -> Caption:
        weights = sum(node.is_leaf and node.requires_grad for node in self.nodes)
        ops = sum(not node.is_leaf for node in self.nodes)
        return Caption("op", self.title, note(f"{weights} weights" * (weights > 1), f"{ops:,} ops"))


def with_preparations(outline: Outline) -> Outline:
    for loop in [box for box in outline.page.inwards() if box.role == "repetition"]:
        if len(items := _only_for(outline, loop)) > MOST_PREPARATIONS:
            box = Preparations(loop.parent, loop.depth, role="formula")
            for item in items:
                if isinstance(item, Box):
                    item.parent = box
                else:
                    outline.home[item] = box
            outline.fill_boxes()
    return outline


def _only_for(outline: Outline, loop: Box) -> set[Item]:
    """What lies beside the loop and leads nowhere else. Layers, and the page's own leaves, stay in sight."""
    assert loop.parent is not None
    leads_in, found = set(loop.nodes), set[Item]()
    for node in reversed(loop.parent.nodes):
        item, users = outline.member(node, loop.parent), outline.users[node]
        can_hide = item.role == "reshapes" if isinstance(item, Box) else node.inputs or loop.parent.parent
        if can_hide and users and leads_in.issuperset(users):
            leads_in.add(node)
            found.add(item)
    return found


def fans(outline: Outline) -> Iterator[Use]:
    """The edges between the middle steps of a long loop and what lies outside the loop.

    They would hide the rest, so the page draws one only while the reader looks at an end of it. Where the
    steps share many weights, that goes for the edges into the last step too.
    """
    for loop in outline.page.inwards():
        if loop.role != "repetition" or len(loop.steps) <= LONGEST_FAN:
            continue
        inside, (first, *middle, last) = set(loop.nodes), loop.each_step()
        if not set(middle[0].nodes).intersection(x for node in first.nodes for x in outline.users[node]):
            middle = middle[1:]  # among independent steps, the second keeps the middle joined to the graph
        for step in [*middle, last] if len(loop.shared) > LONGEST_FAN else middle:
            yield from ((x, n) for x in step.nodes for n, value in outline.inputs(x) if value not in inside)
        for node in (node for step in middle for node in step.nodes):
            for user in dict.fromkeys(user for user in outline.users[node] if user not in inside):
                yield from ((user, n) for n, value in enumerate(user.inputs) if value is node)
