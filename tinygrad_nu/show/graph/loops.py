"""Finding the loops in a graph, which holds no record of them.

Each pass through a loop's body leaves nodes with the same label: the same op, from the same place in the
source. The last such node of a pass is its *anchor*, and a step is what its anchor needs and the anchor
before it did not.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")
FEWEST_STEPS, FEWEST_VAGUE_STEPS = 3, 6


class Loops(Generic[T]):
    """`inputs` has every item after its own inputs. `layers` are the items that have weights of their own.

    The label of a `vague` item may recur without a loop, so it is the last resort as an anchor.
    """

    def __init__(
        self, inputs: Mapping[T, Sequence[T]], labels: Mapping[T, Hashable], layers: set[T], vague: set[T]
    ) -> None:
        self.inputs, self.labels, self.layers, self.vague = inputs, labels, layers, vague
        self.alike: dict[Hashable, list[T]] = defaultdict(list)
        self.users: dict[T, set[T]] = {item: set() for item in inputs}
        for item, needed in inputs.items():
            self.alike[labels[item]].append(item)
            for x in needed:
                self.users[x].add(item)
        self.taken: set[T] = set()

    def __iter__(self) -> Iterator[list[list[T]]]:
        """Each loop as its steps. Labels are tried from the output backwards, so an anchor ends its step."""
        backwards = list(reversed([*self.inputs]))
        items = sorted(backwards, key=self.vague.__contains__)
        for label in dict.fromkeys(self.labels[item] for item in items):
            fewest = FEWEST_VAGUE_STEPS if self.vague.issuperset(self.alike[label]) else FEWEST_STEPS
            anchors = [item for item in self.alike[label] if item not in self.taken]
            for run in self._runs(anchors) if len(anchors) >= fewest else ():
                if len(run) >= fewest and len(steps := self._with_first(run)) >= fewest:
                    self.taken.update(item for step in steps for item in step)
                    yield steps

    def _runs(self, anchors: list[T]) -> list[list[list[T]]]:
        """Consecutive steps. Each begins with its anchor, and a run's first holds all that came before."""
        seen = set(self.taken)
        runs: list[list[list[T]]] = []
        for anchor in anchors:
            step = [anchor]
            seen.add(anchor)
            for item in step:
                new = [x for x in dict.fromkeys(self.inputs[item]) if x not in seen]
                seen.update(new)
                step += new
            if runs and self._continues(runs[-1], step):
                runs[-1].append(step)
            else:
                runs.append([step])
        return runs

    def _continues(self, run: list[list[T]], step: list[T]) -> bool:
        """A step reads the one before it, or their results are collected together, as by `stack`."""
        before = set(run[-1])
        is_chained = any(x in before for item in step for x in self.inputs[item] if self._recurs(x))
        is_collected = self.users[step[0]] == self.users[run[-1][0]] and len(self.users[step[0]]) <= 1
        has_same_layers = len(run) == 1 or self._layers(step) == self._layers(run[-1])
        return (is_chained or is_collected) and has_same_layers and all(map(self._recurs, step))

    def _with_first(self, run: list[list[T]]) -> list[list[T]]:
        """The first step is cut down to what the others have. If little is left, it was no step."""
        whole, *others = run
        wanted: Counter[Hashable] = Counter()
        for step in others:
            wanted |= Counter(self.labels[item] for item in step)
        later = {item for step in others[1:] for item in step}
        first, pending, left = [], deque(whole[:1]), set(whole)
        while pending:
            item = pending.popleft()
            is_shared = item is not whole[0] and not later.isdisjoint(self.users[item])
            if item in left and wanted[self.labels[item]] and not is_shared:
                wanted[self.labels[item]] -= 1
                left.remove(item)
                first.append(item)
                pending += self.inputs[item]
        is_step = 2 * len(first) > min(map(len, others)) and self._layers(first) == self._layers(others[0])
        return [first, *others] if is_step else others

    def _recurs(self, item: T) -> bool:
        return len(self.alike[self.labels[item]]) > 1

    def _layers(self, step: list[T]) -> Counter[Hashable]:
        return Counter(self.labels[item] for item in step if item in self.layers)
