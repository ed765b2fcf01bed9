"""Recurrent layers and cells. `scan` runs the steps, so the backward pass is backpropagation through time.

Each gate has a part from the input, W_ih x + b_ih, and a part from the state, W_hh h + b_hh. The first is
computed for all steps at once. A layer's gates lie one after another along the first axis of its weights.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from .. import ops
from ..ops.shapes import filled
from ..transforms import scan
from ..value import Value
from .activations import activation_named, dropout
from .checks import cast_like, mistake, require, require_probability, require_sizes
from .init import fan_in_parameter
from .linear import linear
from .module import Module

State = tuple[Value, ...]  # h, and for an LSTM also c


def _checked(nonlinearity: str) -> str:
    require(nonlinearity in ("tanh", "relu"), f'nonlinearity is "tanh" or "relu", not {nonlinearity!r}')
    return nonlinearity


def _rnn(from_x: State, from_h: list[Value], nonlinearity: str) -> State:
    return (activation_named(nonlinearity)(from_x[0] + from_h[0]).named("h_t"),)


def _gru(from_x: State, from_h: list[Value], h: Value) -> State:
    r = ops.sigmoid(from_x[0] + from_h[0]).named("r")
    z = ops.sigmoid(from_x[1] + from_h[1]).named("z")
    n = ops.tanh(from_x[2] + r * from_h[2]).named("n")
    return ((n + z * (h - n)).named("h_t"),)


def _lstm(from_x: State, from_h: list[Value], c: Value) -> State:
    i, f, g, o = (a + b for a, b in zip(from_x, from_h))
    c = ops.sigmoid(f).named("f") * c + ops.sigmoid(i).named("i") * ops.tanh(g).named("g")
    h = ops.sigmoid(o).named("o") * ops.tanh(c)
    return h.named("h_t"), c.named("c_t")


class _Gated(Module):
    """What a layer and a cell have in common: the weights of one step, and how they are used."""

    _gates: ClassVar[str]  # a letter for each
    _state_names: ClassVar[tuple[str, ...]] = ("h",)

    if TYPE_CHECKING:  # for `weight_ih` and the other weights

        def __getattr__(self, name: str) -> Any: ...

    def _add_weights(self, suffix: str, width: int, dtype: DTypeLike) -> None:
        rows = len(self._gates) * self.hidden_size
        shapes: dict[str, tuple[int, ...]] = {
            "weight_ih": (rows, width),
            "weight_hh": (rows, self.hidden_size),
        }
        if self.bias:
            shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)}
        for name, shape in shapes.items():
            setattr(self, name + suffix, fan_in_parameter(shape, self.hidden_size, dtype))

    def _by_gate(self, suffix: str) -> list[tuple[Value, Value | None]]:
        """Each gate's rows of a weight and of its bias, if there is one."""
        wholes = (vars(self).get(name + suffix) for name in ("weight", "bias"))
        n = len(self._gates)
        parts: Any = ([x] * n if x is None or n == 1 else ops.split(x, n) for x in wholes)
        return list(zip(*parts))

    def _step(self, from_x: State, from_h: list[Value], state: State) -> State:
        """The next state, given the two parts of each gate."""
        raise NotImplementedError

    def _given(self, hx: Any) -> tuple[Any, ...] | None:
        """The state that the caller gave, as a tuple."""
        if hx is None or len(self._state_names) == 1:
            return None if hx is None else (hx,)
        if not (isinstance(hx, tuple | list) and len(hx) == 2):
            raise mistake("an LSTM's initial state is the pair (h, c)")
        return tuple(hx)

    def _zeros(self, shape: tuple[int, ...], x: Value) -> State:
        return (filled(0, shape, like=x).named("zeros"),) * len(self._state_names)

    def _state_like(self, hx: Any, shape: tuple[int, ...], x: Value, hint: str = "") -> State:
        parts = tuple(cast_like(part, x) for part in self._given(hx) or ())
        for name, part in zip(self._state_names, parts):
            if part.shape != shape:
                raise mistake(f"the initial {name} {part.shape} must be {shape}{hint}")
        return parts


class _Recurrent(_Gated):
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
        for layer in range(num_layers):
            width = hidden_size * len(self._directions) if layer else input_size
            for direction in self._directions:
                self._add_weights(f"_l{layer}{direction}", width, dtype)

    @property
    def _directions(self) -> tuple[str, ...]:
        return ("", "_reverse") if self.bidirectional else ("",)

    def _run(self, x: Any, hx: Any) -> tuple[Value, State]:
        """The last layer's h at every step, and the final state of every layer and direction."""
        x = cast_like(x, self.weight_ih_l0)
        if x.ndim not in (2, 3) or x.shape[-1] != self.input_size:
            layout = "N, T" if self.batch_first else "T, N"
            raise mistake(f"x {x.shape} must be ({layout}, {self.input_size}) or (T, {self.input_size})")
        swapped = self.batch_first and x.ndim == 3
        x = x.swapaxes(0, 1) if swapped else x
        if not len(x):
            raise mistake("the sequence is empty: it needs at least one step")
        starts = self._starts(x, hx)

        finals = []
        for layer in range(self.num_layers):
            x = dropout(x, self.dropout, self.training and layer > 0)
            outputs = []
            for direction in self._directions:
                final, hs = self._scan(x, starts.pop(0), f"_l{layer}{direction}")
                outputs.append(hs)
                finals.append(final)
            x = ops.concatenate(outputs, axis=-1) if self.bidirectional else outputs[0]
        return x.swapaxes(0, 1) if swapped else x, tuple(ops.stack(part) for part in zip(*finals))

    def _starts(self, x: Value, hx: Any) -> list[State]:
        """The first state of each layer and direction."""
        count, shape = self.num_layers * len(self._directions), (*x.shape[1:-1], self.hidden_size)
        hint = ": layers x directions come first, with batch_first too"
        given = self._state_like(hx, (count, *shape), x, hint)
        return list(zip(*given)) or [self._zeros(shape, x)] * count

    def _scan(self, x: Value, start: State, suffix: str) -> tuple[State, Value]:
        """The last state of one layer in one direction, and its h at every step."""
        recurrent = [(w.T, b) for w, b in self._by_gate("_hh" + suffix)]

        def step(state: State, from_x: State) -> tuple[State, Value]:
            from_h = [state[0] @ w if b is None else state[0] @ w + b for w, b in recurrent]
            state = self._step(from_x, from_h, state)
            return state, state[0]

        gates = zip(self._gates, self._by_gate("_ih" + suffix))
        from_x = tuple(linear(x, w, b).named(f"x_{gate}") for gate, (w, b) in gates)
        return scan(step, start, from_x, reverse=suffix.endswith("_reverse"))


class _OneState(_Recurrent):
    def forward(self, x: Any, hx: Any = None) -> tuple[Value, Value]:
        """x (T, N, input) and the first h (layers x directions, N, hidden) to all outputs and the last h."""
        output, (h,) = self._run(x, hx)
        return output, h


class RNN(_OneState):
    """h' = tanh(W_ih x + b_ih + W_hh h + b_hh), or ReLU in place of tanh.

    The output is (T, N, directions x hidden), or (N, T, ...) with `batch_first`; N may be left out. Dropout
    acts between layers. Every weight starts uniform in +-1 / sqrt(hidden).
    """

    _gates = "h"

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
        super().__init__(
            input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional, dtype=dtype
        )
        self.nonlinearity = _checked(nonlinearity)

    def _step(self, from_x: State, from_h: list[Value], state: State) -> State:
        return _rnn(from_x, from_h, self.nonlinearity)


class GRU(_OneState):
    """h' = (1 - z) n + z h, with a reset gate r, an update gate z and a candidate n. Shapes are `RNN`'s."""

    _gates = "rzn"

    def _step(self, from_x: State, from_h: list[Value], state: State) -> State:
        return _gru(from_x, from_h, state[0])


class LSTM(_Recurrent):
    """c' = f c + i g and h' = o tanh(c'), with gates i, f and o, and a candidate g. Shapes are `RNN`'s."""

    _gates = "ifgo"
    _state_names = ("h", "c")

    def forward(self, x: Any, hx: tuple[Any, Any] | None = None) -> tuple[Value, tuple[Value, Value]]:
        """Like `RNN`, but the state is the pair (h, c)."""
        output, (h, c) = self._run(x, hx)
        return output, (h, c)

    def _step(self, from_x: State, from_h: list[Value], state: State) -> State:
        return _lstm(from_x, from_h, state[1])


class _Cell(_Gated):
    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, *, dtype: DTypeLike = np.float32
    ) -> None:
        require_sizes(input_size=input_size, hidden_size=hidden_size)
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        self._add_weights("", input_size, dtype)

    def _run(self, x: Any, hx: Any) -> State:
        x = cast_like(x, self.weight_ih)
        if x.ndim not in (1, 2) or x.shape[-1] != self.input_size:
            raise mistake(f"x {x.shape} must be one step: (N, {self.input_size}) or ({self.input_size},)")
        shape = (*x.shape[:-1], self.hidden_size)
        state = self._state_like(hx, shape, x) or self._zeros(shape, x)
        from_x = tuple(linear(x, w, b) for w, b in self._by_gate("_ih"))
        return self._step(from_x, [linear(state[0], w, b) for w, b in self._by_gate("_hh")], state)


class _OneStateCell(_Cell):
    def forward(self, x: Any, hx: Any = None) -> Value:
        """x (N, input) and h (N, hidden), by default zeros, to the next h. N may be left out."""
        return self._run(x, hx)[0]


class RNNCell(_OneStateCell):
    """One step of `RNN`: x (N, input) and h (N, hidden) to the next h."""

    _gates = "h"

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        *,
        dtype: DTypeLike = np.float32,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, dtype=dtype)
        self.nonlinearity = _checked(nonlinearity)

    def _step(self, from_x: State, from_h: list[Value], state: State) -> State:
        return _rnn(from_x, from_h, self.nonlinearity)


class GRUCell(_OneStateCell):
    """One step of `GRU`: x (N, input) and h (N, hidden) to the next h."""

    _gates = "rzn"

    def _step(self, from_x: State, from_h: list[Value], state: State) -> State:
        return _gru(from_x, from_h, state[0])


class LSTMCell(_Cell):
    """One step of `LSTM`: x (N, input) and the pair (h, c), each (N, hidden), to the next pair."""

    _gates = "ifgo"
    _state_names = ("h", "c")

    def forward(self, x: Any, hx: tuple[Any, Any] | None = None) -> tuple[Value, Value]:
        """x (N, input) and the pair (h, c), each (N, hidden) and by default zeros, to the next pair."""
        h, c = self._run(x, hx)
        return h, c

    def _step(self, from_x: State, from_h: list[Value], state: State) -> State:
        return _lstm(from_x, from_h, state[1])
