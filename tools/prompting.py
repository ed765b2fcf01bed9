"""From a saved language model and a prompt to text."""

from pathlib import Path

import numpy as np

from .. import models
from ..compiler.c.toolchain import find_compiler
from ..models import LanguageModel

MAX_LENGTH = 1_000_000  # tokens to generate
# Compiling saves Python's time in each layer of each token. So many of those repay the one-token step, and
# the whole window's step as well.
_REPAYS_ONE, _REPAYS_BOTH = 800, 2000


def load_language_model(source: str) -> LanguageModel:
    """From a checkpoint, or the GPT-2 in a folder or on the hub. It has its tokenizer."""
    path = Path(source)
    model = models.from_pretrained(source)[0] if path.is_dir() or _is_hub_name(path) else models.load(path)
    if not isinstance(model, LanguageModel):
        raise ValueError(f"{source} holds a classifier. Use `tinygrad-nu predict` with it.")
    tokenizer_of(model)  # raises if there is none
    return model


def _is_hub_name(path: Path) -> bool:
    """Such as gpt2 or distilbert/distilgpt2, as against the name of a checkpoint, even a mistyped one."""
    if path.exists() or path.suffix == ".safetensors":
        return False
    return "gpt" in path.name if len(path.parts) == 1 else len(path.parts) == 2 and not path.parent.exists()


def tokenizer_of(model: LanguageModel) -> models.Tokenizer:
    if model.tokenizer is None:
        raise ValueError("that model was saved without a tokenizer: set `model.tokenizer` before `nn.save`.")
    return model.tokenizer


def prompt_ids(model: LanguageModel, prompt: str) -> list[int]:
    """An empty prompt is the start of a line, or of a document."""
    tokenizer = tokenizer_of(model)
    ids = tokenizer.encode(prompt)
    if ids or isinstance(model, models.WindowTransformer):
        return ids
    if tokenizer.end_id is not None:
        return [tokenizer.end_id]
    try:
        return tokenizer.encode("\n")
    except ValueError:
        raise ValueError("this model knows no line end to start from. Give it a --prompt.") from None


def compiling_pays(model: LanguageModel, prompt: int, length: int) -> bool:
    """For `length` tokens after `prompt` many. It is not timed, so that a seed always gives the same text."""
    if model.pad_id is not None or not find_compiler():  # a model of lines stops at the end of its first
        return False
    layers, cached = model.config()["layers"], min(length, model.seq_len - prompt)
    return bool(model.cached_layers * cached >= _REPAYS_ONE or layers * length >= _REPAYS_BOTH)


def sample(model: LanguageModel, prompt: str, length: int, seed: int) -> str:
    """The prompt and its continuation at temperature 0.8."""
    tokenizer, ids = tokenizer_of(model), prompt_ids(model, prompt)
    new = model.generate(ids, length, temperature=0.8, rng=np.random.default_rng(seed))
    return prompt + "".join(tokenizer.decode_stream(new, after=ids))
