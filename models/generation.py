"""Continuing a sequence with any language model: by sampling, one token at a time, or by beam search."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypedDict, Unpack

import numpy as np

from .. import nn
from ..nn.checks import mistake, require, require_sizes
from ..support.dtypes import Array
from ..support.randomness import generator
from ..value import Value, as_value
from .base import evaluating
from .decoding import Decoder
from .sampling import Sampler
from .tokenizer import Tokenizer


class Options(TypedDict, total=False):
    """The keywords of `generate` and `stream`."""

    top_k: int | None  # sample among the k most probable tokens
    top_p: float | None  # nucleus sampling: among the fewest tokens that hold this much probability
    repetition_penalty: float  # above 1, lowers the logits of the tokens already in the sequence
    stop: int | Iterable[int] | None  # ends the sequence; by default the model's `end_id`, and () for none
    rng: np.random.Generator | int | None  # by default one that follows `tn.seed`
    cache: bool  # False recomputes the window for every token
    seq_len: int | None  # for a model of your own: how many of the latest tokens it reads
    pad: int | None  # for a model of your own: the id that fills a short window on the left


def generate(
    model: Any,
    prompt: Any,
    length: int,
    temperature: float = 1.0,
    *,
    beams: int = 1,
    **options: Unpack[Options],
) -> list[int]:
    """Up to `length` ids that continue the ids `prompt`, without the prompt and without the stop token.

    Each is sampled from softmax(logits / temperature), and temperature 0 is greedy decoding. With `beams`
    above 1 nothing is sampled: the result is the most probable that a beam search of that width finds.
    The model maps ids (N, T) to logits (N, T, vocab) or (N, vocab), and runs in evaluation mode. Sampling
    from a `LanguageModel` is compiled if it has a `backend`.
    """
    require_sizes(beams=beams)
    generation = _Generation(model, prompt, length, temperature, beams, **options)
    return list(generation.sample()) if beams == 1 else generation.search(beams)


def stream(
    model: Any, prompt: Any, length: int, temperature: float = 1.0, **options: Unpack[Options]
) -> Iterator[int]:
    """The ids of `generate`, each as soon as it is drawn."""
    require("beams" not in options, "a beam search knows its first token only at the end: use generate")
    return _Generation(model, prompt, length, temperature, 1, **options).sample()


class _Generation:
    def __init__(
        self,
        model: Any,
        prompt: Any,
        length: int,
        temperature: float,
        beams: int,
        *,
        top_k: int | None = None,
        top_p: float | None = None,
        repetition_penalty: float = 1.0,
        stop: int | Iterable[int] | None = None,
        rng: np.random.Generator | int | None = None,
        cache: bool = True,
        seq_len: int | None = None,
        pad: int | None = None,
    ) -> None:
        require(
            isinstance(length, int | np.integer) and length >= 0, f"length must be 0 or more, not {length!r}"
        )
        self.length, self.rng = length, rng
        self.decoder: Decoder | _WholeWindows
        if hasattr(model, "_window") and hasattr(model, "next_logits"):
            require(seq_len is None and pad is None, f"{type(model).__name__} has its own seq_len and pad")
            # Reordering the beams copies their caches, which costs less while those are short.
            self.decoder, pad = Decoder(model, cache, model.backend if beams == 1 else None), model.pad_id
        else:
            self.decoder = _WholeWindows(model, seq_len or getattr(model, "seq_len", None), pad)
        end = getattr(model, "end_id", None)
        tokenizer = getattr(model, "tokenizer", None)
        self.decodable = tokenizer.vocab_size if isinstance(tokenizer, Tokenizer) else None
        if stop is None:
            ends = getattr(tokenizer, "_end_ids", ())
            stop = ends if end in ends else end
        self.stops = set(stop) if isinstance(stop, Iterable) else {stop}
        require(
            all(isinstance(token, int | np.integer) for token in self.stops - {None}),
            f"stop is a token id or several, not {stop!r}: make them with tokenizer.encode(text)",
        )
        self.sampler = Sampler(temperature, top_k, top_p, repetition_penalty, banned=pad)
        self.prompt = _prompt_ids(prompt, pad if end is None else end, getattr(model, "vocab_size", None))

    def logits(self, sequences: Array) -> Array:
        """Ids (N, T) to the next token's logits (N, vocab)."""
        logits = self.decoder.logits(sequences).numpy()
        if self.decodable is None or self.decodable >= logits.shape[-1]:
            return logits
        ids = np.arange(logits.shape[-1])  # the model's vocabulary is padded beyond the tokenizer's
        stops = [stop for stop in self.stops if stop is not None]
        return np.where((ids < self.decodable) | np.isin(ids, stops), logits, -np.inf)

    def sample(self) -> Iterator[int]:
        follows_seed = self.rng is None and self.sampler.temperature > 0
        rng, sequence = generator() if follows_seed else np.random.default_rng(self.rng), self.prompt
        with suppress(GeneratorExit):  # the caller of `stream` may stop early
            for _ in range(self.length):
                token = self.sampler.choose(self.logits(sequence[None])[0], sequence, rng)
                if token in self.stops:
                    break
                yield token
                sequence = np.concatenate([sequence, [token]])
        self.decoder.finish()

    def search(self, beams: int) -> list[int]:
        """Beam search. Finished sequences are ranked by their mean log-probability per token."""
        sampler = replace(self.sampler, temperature=self.sampler.temperature or 1.0)
        sequences, scores = self.prompt[None], np.zeros(1)
        ended: list[tuple[float, Array]] = []
        for step in range(1, self.length + 1):
            with np.errstate(divide="ignore"):
                log_p = np.log(list(map(sampler.probabilities, self.logits(sequences), sequences)))
            candidates = scores[:, None] + log_p
            rows, tokens = _best(candidates, beams * (1 + len(self.stops)))  # enough to leave `beams` going
            stopping = np.array([token in self.stops for token in tokens])
            for rank in np.flatnonzero(stopping[:beams]):
                ended.append((candidates[rows[rank], tokens[rank]] / step, sequences[rows[rank]]))
            rows, tokens = rows[~stopping][:beams], tokens[~stopping][:beams]
            sequences, scores = np.column_stack([sequences[rows], tokens]), candidates[rows, tokens]
            if not len(rows) or (len(ended) >= beams and scores[0] / step <= max(mean for mean, _ in ended)):
                break
            self.decoder.select(rows)
        else:
            ended.append((scores[0] / max(self.length, 1), sequences[0]))
        return list(max(ended, key=lambda pair: pair[0])[1][len(self.prompt) :].tolist())


def _best(scores: Array, count: int) -> tuple[Array, Array]:
    """The rows and columns of the highest finite scores, highest first."""
    flat = scores.ravel()
    top = np.sort(np.argpartition(-flat, min(count, flat.size) - 1)[:count])
    top = top[np.argsort(-flat[top], kind="stable")]
    return np.divmod(top[np.isfinite(flat[top])], scores.shape[1])


def _prompt_ids(prompt: Any, start: int | None, vocab_size: int | None) -> Array:
    """An empty prompt stands for the beginning of a sequence, where the model has a token for that."""
    ids = np.asarray(prompt)
    if ids.ndim != 1 or (ids.size and ids.dtype.kind not in "iu"):
        raise mistake("a prompt is one list of token ids: make it with tokenizer.encode(text)")
    require(ids.size > 0 or start is not None, "the prompt is empty: give at least one token to continue")
    outside = ids[(ids < 0) | (ids >= (vocab_size or np.inf))]
    if outside.size:
        raise IndexError(f"the prompt has token id {outside[0]}, outside [0, {vocab_size or 'vocab_size'})")
    return ids.astype(np.int64) if ids.size else np.array([start])


def context_window(sequences: Array, seq_len: int, pad: int | None) -> Array:
    """The last `seq_len` tokens of each sequence. With a `pad`, a shorter one is padded on the left."""
    window = sequences[:, -seq_len:]
    missing = seq_len - window.shape[1]
    return window if pad is None else np.pad(window, [(0, 0), (missing, 0)], constant_values=pad)


class _WholeWindows:
    """Takes the place of a `Decoder` for any function from ids to logits. It keeps nothing between tokens."""

    def __init__(self, model: Any, seq_len: int | None, pad: int | None) -> None:
        self.model, self.seq_len, self.pad = model, seq_len, pad
        self.parts = model.modules() if isinstance(model, nn.Module) else []

    def logits(self, sequences: Array) -> Value:
        window = context_window(sequences, self.seq_len, self.pad) if self.seq_len else sequences
        with evaluating(self.parts):
            return last_logits(self.model(window))

    def select(self, rows: Array) -> None: ...

    def finish(self) -> None: ...


def last_logits(output: Any) -> Value:
    logits = as_value(output)
    require(logits.ndim in (2, 3), f"the model gave {logits.shape}, not logits (N, T, vocab) or (N, vocab)")
    return logits[:, -1] if logits.ndim == 3 else logits
