"""A name that every step of a loop has gets its step's number, h_7: the same in pictures, pages and text."""

from collections import Counter
from collections.abc import Mapping, Sequence

from ...value import Value
from ..naming import preferred_names, unique_labels
from .loops import FEWEST_STEPS
from .outline import Box, Outline
from .repetitions import group_repetitions

MOST_PRIMES = 2


def numbered_labels(outputs: Sequence[Value], scalar: str = "loss") -> dict[Value, str]:
    """A unique name for each node behind `outputs`, with those in loops numbered by step."""
    preferred = preferred_names(outputs, scalar)
    return unique_labels(preferred | numbered_by_step(outputs, preferred))


def numbered_by_step(outputs: Sequence[Value], preferred: Mapping[Value, str]) -> dict[Value, str]:
    """New names in loops. A second h in one step gets a prime, and the first state is h_0."""
    counts = Counter(preferred.values())
    if max(counts.values(), default=0) < FEWEST_STEPS:
        return {}
    outline = Outline(outputs)
    group_repetitions(outline)
    outline.fill_boxes()
    repetitions = [box for box in outline.page.inwards() if box.role == "repetition"]
    steps = {step for box in repetitions if not box.is_of_blocks for step in box.each_step()}
    names: dict[Value, str] = {}
    seen: Counter[tuple[Box, str]] = Counter()
    for node in [node for node in outline.nodes if counts[preferred.get(node, "")] > 1]:
        if step := next((box for box in outline.home[node].outwards() if box in steps), None):
            name = f"{preferred[node].removesuffix('_t')}_{step.steps[0]}"
            earlier = seen[step, name]
            names[node] = name + ("′" * earlier if earlier <= MOST_PRIMES else f"_{earlier + 1}")
            seen[step, name] += 1
    carried = {preferred[x] for x in names if x.inputs and names[x].endswith("_1")}
    starts = [x for x in preferred if x.is_leaf and preferred[x] in carried and x not in names]
    return names | {
        x: f"{preferred[x]}_0" for x in starts if x.name is None and x not in outline.parameter_names
    }
