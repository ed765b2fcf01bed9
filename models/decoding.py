"""Running a `LanguageModel` for each next token: what is cached, and what is compiled.

| The tokens | Run | With a `backend` |
|---|---|---|
| the prompt | all at once, filling the caches | eagerly, or if it is short, as the later ones |
| each later one in the window | alone, on the caches | compiled, on caches as long as the window |
| once the window slides | the whole window, since every token has a new position | compiled |
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import tinygrad_nu as tn

from ..nn import KeyValueCache, Module
from ..support.dtypes import Array
from ..value import Value, as_value
from .base import evaluating

if TYPE_CHECKING:
    from .language import LanguageModel

_SHORT_PROMPT = 8  # tokens; so many compiled steps take about as long as one eager pass over them all


class Decoder:
    """The logits for one text, or one set of beams, which is a token longer at each call."""

    def __init__(self, model: LanguageModel, cache: bool, backend: str | None) -> None:
        self.model, self.parts, self.backend = model, model.modules(), backend
        self.layers = model.cached_layers
        self.caches = [KeyValueCache() for _ in range(self.layers if cache else 0)]
        self.known = 0  # how many tokens have been cached
        self.steps: _CompiledSteps | None = None

    def logits(self, sequences: Array) -> Value:
        """Whole sequences (N, T) to logits (N, vocab_size)."""
        if sequences.shape[1] > self.model.seq_len:
            self.caches.clear()
        if not self.caches:
            window = self.model._window(sequences)
            if self.backend and window.shape[1] == self.model.seq_len:
                return self._compiled().window(window)
            return self._eager(window, [None] * self.layers)
        known, self.known = self.known, sequences.shape[1]
        if not self.backend or (not known and self.known > _SHORT_PROMPT):
            return self._eager(sequences[:, known:], self.caches)
        if self.steps is None:
            self._compiled().start_from(self.caches)
        for position in range(known, self.known):
            logits = self._compiled().token(sequences[:, position : position + 1])
        return logits

    def select(self, rows: Array) -> None:
        for cache in self.caches:
            cache.select(rows)

    def finish(self) -> None:
        """Leave the compiled steps for the next text. Two texts at once each need their own caches.

        Not for use after an error: a NaN in a cache would spoil the next text, even with a weight of 0.
        """
        if self.steps:
            self._idle().append(self.steps)
        self.steps = None

    def _eager(self, ids: Array, caches: list[Any]) -> Value:
        with evaluating(self.parts):
            return self.model.next_logits(as_value(ids), caches)

    def _compiled(self) -> _CompiledSteps:
        if self.steps is None:
            leaves = (x for part in self.parts for x in vars(part).values() if isinstance(x, Value))
            wanted = [self.model.next_logits, self.layers, self.model.seq_len, self.backend, *self.parts]
            wanted += [(x.shape, x.dtype, x.device) for x in leaves]
            with suppress(IndexError):
                self.steps = self._idle().pop()
            if self.steps is None or self.steps.made_for != wanted:
                self.steps = _CompiledSteps(self.model, self.backend, wanted)
        return self.steps

    def _idle(self) -> deque[_CompiledSteps]:
        """Unlike a list, a deque is not searched for the model's parts."""
        idle: deque[_CompiledSteps] = vars(self.model).setdefault("_idle_steps", deque())
        return idle


class _CompiledSteps:
    """Each is built when it is first called, and then serves every prompt and length."""

    def __init__(self, model: LanguageModel, backend: str | None, made_for: list[Any]) -> None:
        self.made_for = made_for  # what decides the code, and the shapes of the caches
        self.caches = [KeyValueCache(model.seq_len) for _ in range(model.cached_layers)]
        self.eager_token = partial(_evaluate, model, model.next_logits, self.caches)
        window = partial(_evaluate, model, model.next_logits, [None] * len(self.caches))
        backend = None if backend == "auto" else backend
        self.token: Callable[[Array], Value] = tn.jit(self.eager_token, backend)
        self.window: Callable[[Array], Value] = tn.jit(window, backend)

    def start_from(self, grown: list[KeyValueCache]) -> None:
        if not grown[0].length and self.caches[0].keys is None:
            self.eager_token(as_value([[0]]))  # makes the caches' buffers, which would cost a trace more
        for fixed, other in zip(self.caches, grown):
            fixed._take(other)


def _evaluate(model: Module, next_logits: Callable[..., Value], caches: list[Any], ids: Value) -> Value:
    with evaluating(model):
        return next_logits(ids, caches)
