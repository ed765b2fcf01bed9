"""An exercise's forward, run on its inputs at one set of sizes."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ...backward import gradients, topological_order
from ...support.dtypes import Array, Shape
from ...support.modes import setting
from ...value import Value

# From some sizes to the forward's inputs. A shape stands for random floats, and an array for itself.
Inputs = Callable[..., dict[str, Shape | Array]]

# Unequal sizes come first, since they make a wrong transpose or axis raise the error that teaches.
# With equal ones such a line runs, and so gets a diagnosis.
EQUAL = (4,) * 8
SIZES = [(6, 7, 5, 4, 9, 8, 11, 10), (2, 3, 7, 5, 4, 6, 9, 8), EQUAL]


def make_inputs(inputs: Inputs, sizes: Shape) -> dict[str, Value]:
    """Floats require a gradient. Integers and booleans, such as indices and masks, do not."""
    rng = np.random.default_rng(sizes)
    given = inputs(*sizes[: len(inspect.signature(inputs).parameters)])
    arrays = {name: rng.normal(size=x) if isinstance(x, tuple) else np.array(x) for name, x in given.items()}
    return {name: Value(x, requires_grad=x.dtype.kind == "f", name=name) for name, x in arrays.items()}


class ForwardPass:
    def __init__(self, forward: Callable[..., Any], inputs: Inputs, sizes: Shape) -> None:
        try:
            with setting(recording=True):
                leaves = make_inputs(inputs, sizes)
                results = forward(**leaves)
            results = results if isinstance(results, Mapping) else {"y": results}
            self.values = leaves | {name: value.named(name) for name, value in results.items()}
        except Exception as error:
            raise ValueError(f"the exercise's own forward fails on its inputs: {error!r}") from error
        last, self.output = list(self.values.items())[-1]
        self.upstream_name = f"d_{last}"
        rng = np.random.default_rng(0)
        self.upstream = rng.normal(size=self.output.shape) if self.output.ndim else np.ones(())
        self.nodes = topological_order(self.output)
        graded = {node for node in self.nodes[:-1] if node.requires_grad}
        self.asked = [name for name, value in reversed(self.values.items()) if value in graded]
        if not self.asked:
            raise ValueError("the exercise's forward must return, last, a tensor made from float inputs.")

    def arrays(self) -> dict[str, Array]:
        """All that a `backward` may take. They are copies, so it may write into them."""
        arrays = {name: np.array(value.numpy()) for name, value in self.values.items()}
        return {self.upstream_name: self.upstream.copy()} | arrays

    def is_mere_value(self, name: str, answer: Array) -> bool:
        """Is this answer the tensor itself, where that is not also its gradient?"""
        value = self.values[name]
        if not np.array_equal(answer, value.numpy()):
            return False
        return not np.allclose(answer, gradients(self.output, [value], self.upstream)[0].numpy())

    def users(self, name: str) -> list[Value]:
        return [node for node in self.nodes if any(x is self.values[name] for x in node.inputs)]

    def stub(self) -> str:
        """The text of a `backward` to fill in."""
        lines = [
            f"def backward({', '.join(self.arrays())}):",
            f'    """Replace each `...`. {self.upstream_name} is the upstream gradient, in NumPy."""',
            *(f"    d_{name} = ..." for name in self.asked),
            "    return {" + ", ".join(f'"{name}": d_{name}' for name in self.asked) + "}",
        ]
        return "\n".join(lines) + "\n"
