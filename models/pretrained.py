"""GPT-2's published weights and tokenizer, as a `MiniTransformer` and a `Tokenizer`."""

from __future__ import annotations

import importlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..nn.checkpoints_file import File, PathLike, reading
from ..support.dtypes import Array
from ..value import Value
from . import segmenting
from .building import build_for
from .tokenizer import Tokenizer
from .transformer import MiniTransformer

_WHOLE, _INDEX = "model.safetensors", "model.safetensors.index.json"
_FILES = ["config.json", _WHOLE, _INDEX, "model-*.safetensors", "tokenizer.json", "vocab.json", "merges.txt"]
_END = "<|endoftext|>"
_ACTIVATIONS = {"gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh", "gelu": "gelu", "relu": "relu"}
_FIXED = {
    "scale_attn_weights": True, "scale_attn_by_inverse_layer_idx": False, "add_cross_attention": False,
    "tie_word_embeddings": True,
}  # fmt: skip
_DEFAULTS: dict[str, Any] = {
    "vocab_size": 50257, "n_positions": 1024, "n_embd": 768, "n_head": 12, "n_inner": 0, "n_layer": 12,
    "activation_function": "gelu_new", "layer_norm_epsilon": 1e-5,
    "resid_pdrop": 0.1, "attn_pdrop": 0.1, "embd_pdrop": 0.1,
}  # fmt: skip
_BLOCK_PARTS = {
    "ln_1": ["attention_norm"],
    "attn.c_attn": ["attention.query", "attention.key", "attention.value"],  # side by side in one matrix
    "attn.c_proj": ["attention.output"],
    "ln_2": ["feed_forward_norm"],
    "mlp.c_fc": ["feed_forward.up"],
    "mlp.c_proj": ["feed_forward.down"],
}


def from_pretrained(name: PathLike) -> tuple[MiniTransformer, Tokenizer]:
    """A model of the GPT-2 family, in evaluation mode, and its tokenizer.

    `name` is a folder, or a name on the Hugging Face hub such as "distilbert/distilgpt2".
    """
    folder = Path(name) if Path(name).is_dir() else _download(os.fspath(name))
    config, end_ids = _config(folder / "config.json")
    tokenizer = _tokenizer(folder, end_ids)
    is_sharded = (folder / _INDEX).is_file() and not (folder / _WHOLE).is_file()
    with reading(folder / _INDEX if is_sharded else _existing(folder / _WHOLE)) as file:
        model = build_for(config, file.shapes)
        model.load_state_dict({key: Value._wrap(array) for key, array in _weights(file, config["layers"])})
        model._require_fit(tokenizer)
    model.tokenizer = tokenizer
    return model.eval(), tokenizer


def _needed(package: str) -> Any:
    try:
        return importlib.import_module(package)
    except ImportError:
        raise ImportError(f'pretrained models need {package}: pip install "tinygrad_nu[hub]"') from None


def _download(name: str) -> Path:
    hub = _needed("huggingface_hub")
    try:
        _config(Path(hub.hf_hub_download(name, "config.json")))  # refuse another family before its weights
        return Path(hub.snapshot_download(name, allow_patterns=_FILES))
    except (OSError, hub.errors.HFValidationError, hub.errors.EntryNotFoundError) as error:
        raise OSError(
            f"{name} is not a folder here, and the Hugging Face hub did not supply it: check the name and "
            f"the connection ({str(error).strip().splitlines()[0]})"
        ) from error


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise FileNotFoundError(
            f"{path} is missing: a GPT-2 folder holds config.json, model.safetensors or its shards, and "
            "either tokenizer.json or vocab.json with merges.txt"
        )
    return path


def _config(path: Path) -> tuple[dict[str, Any], list[int]]:
    """The transformers library's configuration as a `MiniTransformer`'s, and the ids that end a text."""
    try:
        given = {**json.loads(_existing(path).read_bytes())}
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path} is not a JSON object ({error}): use another copy") from None
    if given.get("model_type") != "gpt2":
        raise ValueError(f"{path} has model_type {given.get('model_type')!r}: only the GPT-2 family loads")
    given = {**_FIXED, **_DEFAULTS, **{key: setting for key, setting in given.items() if setting is not None}}
    for key, usual in (_FIXED | _DEFAULTS).items():
        setting = given[key]
        fits = setting == usual if key in _FIXED else isinstance(setting, (int, type(usual)))
        if not fits or (key == "activation_function" and setting not in _ACTIVATIONS):
            raise ValueError(
                f"{path} sets {key} to {setting!r}, which MiniTransformer lacks: use a standard GPT-2"
            )
    ends = given.get("eos_token_id", [])
    ends = ends if isinstance(ends, list) else [ends]
    if not all(type(end) is int for end in ends):
        raise ValueError(f"{path} sets eos_token_id to {given['eos_token_id']!r}, not a token id or a list")
    config = {
        "type": "MiniTransformer",
        "vocab_size": given["vocab_size"],
        "seq_len": given["n_positions"],
        "d_model": given["n_embd"],
        "heads": given["n_head"],
        "d_ff": given["n_inner"] or 4 * given["n_embd"],
        "layers": given["n_layer"],
        "activation": _ACTIVATIONS[given["activation_function"]],
        "dropout": given["resid_pdrop"],
        "attention_dropout": given["attn_pdrop"],
        "embedding_dropout": given["embd_pdrop"],
        "eps": given["layer_norm_epsilon"],
        **dict.fromkeys(["learned_positions", "final_norm", "tied_head", "bias"], True),
    }
    return config, [end for end in ends if 0 <= end < given["vocab_size"]]  # small models keep GPT-2's 50256


def _weights(file: File, layers: int) -> Iterator[tuple[str, Array]]:
    """GPT-2's tensors under our names. Its blocks' matrices are (in, out), and a `Linear`'s is (out, in)."""
    prefix = "transformer." * ("transformer.wte.weight" in file.shapes)

    def read(name: str) -> Array:
        if prefix + name not in file.shapes:
            raise ValueError(
                f"it has no tensor {prefix}{name}, so it is not the GPT-2 that config.json describes"
            )
        return file.tensor(prefix + name)

    if f"{prefix}h.{layers}.ln_1.weight" in file.shapes:
        raise ValueError(f"it has more than the {layers} layers that config.json describes")
    yield "embedding.weight", read("wte.weight").copy()  # NumPy's own memory may get huge pages: quicker
    yield "positions.weight", read("wpe.weight")
    for role in ("weight", "bias"):
        yield f"norm.{role}", read(f"ln_f.{role}")
        for layer in range(layers):
            for theirs, ours in _BLOCK_PARTS.items():
                for part, array in zip(ours, np.split(read(f"h.{layer}.{theirs}.{role}").T, len(ours))):
                    yield f"blocks.{layer}.{part}.{role}", np.ascontiguousarray(array)


def _tokenizer(folder: Path, end_ids: list[int]) -> Tokenizer:
    library, whole = _needed("tokenizers"), folder / "tokenizer.json"
    parts = [] if whole.is_file() else [_existing(folder / name) for name in ("vocab.json", "merges.txt")]
    try:
        if not parts:
            return BytePairTokenizer(whole.read_text("utf-8-sig"), end_ids)
        assembled = library.ByteLevelBPETokenizer(*map(str, parts))
    except Exception as error:  # the library raises nothing narrower
        raise ValueError(f"the tokenizer in {folder} is damaged ({error}): use another copy") from None
    assembled.add_special_tokens([_END] if assembled.token_to_id(_END) is not None else [])
    return BytePairTokenizer(assembled.to_str(), end_ids)


class BytePairTokenizer(Tokenizer):
    """GPT-2's tokenizer, run by the `tokenizers` library from the text of a tokenizer.json."""

    kind = "bpe"

    def __init__(self, definition: str, end_ids: Sequence[int] = ()) -> None:
        library = _needed("tokenizers")
        try:
            self._inner = library.Tokenizer.from_str(definition)
        except Exception as error:  # the library raises nothing narrower
            raise ValueError(f"its tokenizer cannot be read: {error}") from None
        self._inner.no_truncation()
        self._inner.no_padding()
        self.vocab_size, self.end_id = self._inner.get_vocab_size(), self._inner.token_to_id(_END)
        self._definition, self._end_ids = definition, tuple(end_ids)
        self.end_id = end_ids[0] if end_ids else self.end_id

    def config(self) -> dict[str, Any]:
        return {"kind": self.kind, "definition": self._definition, "end_ids": list(self._end_ids)}

    def _encode(self, text: str) -> Iterator[Array]:
        for block in segmenting.blocks(text):
            yield np.array(self._inner.encode(block, add_special_tokens=False).ids, np.uint32)

    def _decode(self, ids: list[int]) -> str:
        return str(self._inner.decode(ids, skip_special_tokens=False))
