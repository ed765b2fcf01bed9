"""Recording a function's ops as it runs, to apply them again later to other Values."""

from collections.abc import Iterable, Sequence

from ..operation import CONSTANT, constant
from ..support.leaves import as_it_was, stood_for
from ..support.modes import setting, state
from ..value import Value
from .program import Step, Tensor
from .tracer import Leaf, Tracer


class Recorder(Tracer):
    """Keeps what the function reads from outside, and none of what it computes. Use it with `observing`."""

    def __init__(self) -> None:
        super().__init__()
        self._outside: dict[Tensor, tuple[Value, Leaf]] = {}

    def tensor(self, value: Value) -> Tensor:
        if id(value) in self._tensors:
            return self._tensors[id(value)]
        if (updated := stood_for(value)) is not None and (id(updated), id(value._array)) in self._earlier:
            return super().tensor(value)
        tensor = self._add_leaf(value)
        if value.op is CONSTANT and not value.ndim:  # written as a number
            tensor.constant = value._array
        else:
            self._outside[tensor] = value, self.leaves[-1]
        return tensor

    def _may_be_argument(self, value: Value) -> bool:
        return value.op is CONSTANT and value.ndim > 0

    def outside(self, tensors: Iterable[Tensor]) -> dict[Tensor, Value]:
        """Those that came from outside, each with its Value as it was when the function read it."""
        found = ((x, *self._outside[x]) for x in dict.fromkeys(tensors) if x in self._outside)
        return {
            x: value if value._array is leaf.array else as_it_was(value, leaf.array)
            for x, value, leaf in found
        }


def reached_by_gradients(outputs: Iterable[Tensor], steps: Sequence[Step]) -> set[Tensor]:
    """The tensors that backpropagation from `outputs` comes to. Any other has no gradient, not even zeros."""
    reached = set(outputs)
    for step in reversed(steps):
        if step.is_recorded and step.output in reached:
            reached.update(step.operands)
    return reached


class Values(dict[Tensor, Value]):
    """What stands for each tensor of a program."""

    def __missing__(self, tensor: Tensor) -> Value:
        assert tensor.constant is not None
        return constant(tensor.constant)

    def replay(self, steps: Iterable[Step]) -> list[Value]:
        """Apply each step's op, and return the results. What was not recorded then is not recorded now."""
        results = []
        for step in steps:
            with setting(recording=state.recording and step.is_recorded):
                self[step.output] = step.op.apply(tuple([self[x] for x in step.operands]), step.options)
            results.append(self[step.output])
        return results
