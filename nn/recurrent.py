"""Recurrent layers: a Python loop unrolls the steps, so the backward pass is backpropagation through time.

Each gate has a part from the input, W_ih x + b_ih, and a part from the state, W_hh h + b_hh. The first is
computed for all steps at once. A layer's gates lie one after another along the first axis of its weights.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from .. import ops
from ..ops.shapes import filled
from ..value import Value
from .activations import activation_named, dropout
from .checks import cast_like, mistake, require, require_probability, require_sizes
from .init import fan_in_parameter
from .linear import linear
from .module import Module

State = tuple[Value, ...]  # h, and for an LSTM also c


def _unstack(x: Value) -> list[Value]:
    """x[0], x[1], ... The gradient of each has x's size, so a long x is halved first: T log T, not T^2."""
    half = len(x) // 2
    return list(x) if half <= 8 else _unstack(x[:half]) + _unstack(x[half:])


class _Recurrent(Module):
    _gates: ClassVar[int]
    _state_names: ClassVar[tuple[str, ...]] = ("h",)

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        dtype: DTypeLike = np.float32,
    ) -> None:
        require_sizes(input_size=input_size, hidden_size=hidden_size, num_layers=num_layers)
        require_probability(dropout)
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.bias, self.batch_first = bias, batch_first
        self.dropout, self.bidirectional = dropout, bidirectional
        rows = self._gates * hidden_size
        for layer in range(num_layers):
            width = hidden_size * len(self._directions) if layer else input_size
            shapes: dict[str, tuple[int, ...]] = {
                "weight_ih": (rows, width),
                "weight_hh": (rows, hidden_size),
            }
            if bias:
                shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)}
            for direction in self._directions:
                for name, shape in shapes.items():
                    setattr(self, f"{name}_l{layer}{direction}", fan_in_parameter(shape, hidden_size, dtype))

    if TYPE_CHECKING:  # for `weight_ih_l0` and the other weights

        def __getattr__(self, name: str) -> Value: ...

    @property
    def _directions(self) -> tuple[str, ...]:
        return ("", "_reverse") if self.bidirectional else ("",)

    def _step(self, from_x: State, from_h: list[Value], state: State) -> State:
        """The next state, given the two parts of each gate."""
        raise NotImplementedError

    def _run(self, x: Any, start: tuple[Any, ...] | None) -> tuple[Value, State]:
        """The last layer's h at every step, and the final state of every layer and direction."""
        x = cast_like(x, self.weight_ih_l0)
        if x.ndim not in (2, 3) or x.shape[-1] != self.input_size:
            layout = "N, T" if self.batch_first else "T, N"
            raise mistake(f"x {x.shape} must be ({layout}, {self.input_size}) or (T, {self.input_size})")
        swapped = self.batch_first and x.ndim == 3
        x = x.swapaxes(0, 1) if swapped else x
        if not len(x):
            raise mistake("the sequence is empty: it needs at least one step")
        starts = self._starts(x, start)

        finals = []
        for layer in range(self.num_layers):
            x = dropout(x, self.dropout, self.training and layer > 0)
            outputs = []
            for direction in self._directions:
                states = self._scan(x, starts.pop(0), f"_l{layer}{direction}")
                outputs.append(ops.stack([state[0] for state in (states[::-1] if direction else states)]))
                finals.append(states[-1])
            x = ops.concatenate(outputs, axis=-1) if self.bidirectional else outputs[0]
        return x.swapaxes(0, 1) if swapped else x, tuple(ops.stack(part) for part in zip(*finals))

    def _starts(self, x: Value, start: tuple[Any, ...] | None) -> list[State]:
        """The first state of each layer and direction."""
        count, shape = self.num_layers * len(self._directions), (*x.shape[1:-1], self.hidden_size)
        if start is None:
            return [(filled(0, shape, like=x),) * len(self._state_names)] * count
        parts = [cast_like(part, x) for part in start]
        for name, part in zip(self._state_names, parts):
            if part.shape != (count, *shape):
                raise mistake(
                    f"the initial {name} {part.shape} must be {(count, *shape)}: layers x directions come "
                    "first, with batch_first too"
                )
        return list(zip(*parts))

    def _scan(self, x: Value, state: State, suffix: str) -> list[State]:
        """The states of one layer in one direction, in the order in which they are computed."""
        w_ih, w_hh, b_ih, b_hh = (
            self._by_gate(name + suffix) for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        inputs = list(zip(*(_unstack(linear(x, w, b)) for w, b in zip(w_ih, b_ih))))
        w_hh = [w.T for w in w_hh]
        states = []
        for from_x in reversed(inputs) if suffix.endswith("_reverse") else inputs:
            from_h = [state[0] @ w if b is None else state[0] @ w + b for w, b in zip(w_hh, b_hh)]
            state = self._step(from_x, from_h, state)
            states.append(state)
        return states

    def _by_gate(self, name: str) -> list[Any]:
        whole = vars(self).get(name)
        return [whole] * self._gates if whole is None or self._gates == 1 else ops.split(whole, self._gates)


class _OneState(_Recurrent):
    def forward(self, x: Any, hx: Any = None) -> tuple[Value, Value]:
        """x (T, N, input) and the first h (layers x directions, N, hidden) to all outputs and the last h."""
        output, (h,) = self._run(x, None if hx is None else (hx,))
        return output, h


class RNN(_OneState):
    """h' = tanh(W_ih x + b_ih + W_hh h + b_hh), or ReLU in place of tanh.

    The output is (T, N, directions x hidden), or (N, T, ...) with `batch_first`; N may be left out. Dropout
    acts between layers. Every weight starts uniform in +-1 / sqrt(hidden).
    """

    _gates = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        dtype: DTypeLike = np.float32,
    ) -> None:
        require(nonlinearity in ("tanh", "relu"), f'nonlinearity is "tanh" or "relu", not {nonlinearity!r}')
        super().__init__(
            input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional, dtype=dtype
        )
        self.nonlinearity = nonlinearity

    def _step(self, from_x: State, from_h: list[Value], state: State) -> State:
        return (activation_named(self.nonlinearity)(from_x[0] + from_h[0]),)


class GRU(_OneState):
    """h' = (1 - z) n + z h, with a reset gate r, an update gate z and a candidate n. Shapes are `RNN`'s."""

    _gates = 3

    def _step(self, from_x: State, from_h: list[Value], state: State) -> State:
        r = ops.sigmoid(from_x[0] + from_h[0])
        z = ops.sigmoid(from_x[1] + from_h[1])
        n = ops.tanh(from_x[2] + r * from_h[2])
        return (n + z * (state[0] - n),)


class LSTM(_Recurrent):
    """c' = f c + i g and h' = o tanh(c'), with gates i, f and o, and a candidate g. Shapes are `RNN`'s."""

    _gates = 4
    _state_names = ("h", "c")

    def forward(self, x: Any, hx: tuple[Any, Any] | None = None) -> tuple[Value, tuple[Value, Value]]:
        """Like `RNN`, but the state is the pair (h, c)."""
        if hx is not None and not (isinstance(hx, tuple | list) and len(hx) == 2):
            raise mistake("an LSTM's initial state is the pair (h, c)")
        output, (h, c) = self._run(x, hx)
        return output, (h, c)

    def _step(self, from_x: State, from_h: list[Value], state: State) -> State:
        i, f, g, o = (a + b for a, b in zip(from_x, from_h))
        c = ops.sigmoid(f) * state[1] + ops.sigmoid(i) * ops.tanh(g)
        return ops.sigmoid(o) * ops.tanh(c), c
