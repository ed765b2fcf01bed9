"""Llama, built from ops. It loads SmolLM2-135M-Instruct's weights and answers a question.

    python examples/llama.py "What is the capital of France?"

It needs the `hub` and `draw` extras, and downloads 270 MB. It draws one block's attention as llama.png.
The model is Hugging Face's: https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct
"""

import argparse
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import models, nn

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHAT = (
    "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face<|im_end|>\n"
    "<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"
)

# The attributes have the names that the published weights use, so that `nn.load` finds them.


class RMSNorm(nn.Module):
    def __init__(self, config):
        self.weight, self.eps = nn.Parameter(np.ones(config.hidden_size, np.float32)), config.rms_norm_eps

    def forward(self, x):
        return x / tn.sqrt((x * x).mean(axis=-1, keepdims=True) + self.eps) * self.weight


def rotate(x, cos, sin):
    """Rotary positions: entries i and i + d/2 of each head are a point in a plane, which is turned."""
    a, b = tn.split(x, 2, axis=-1)
    return tn.concatenate([a * cos - b * sin, a * sin + b * cos], axis=-1)


class Attention(nn.Module):
    """Grouped-query attention: several heads of queries share one head of keys and values."""

    def __init__(self, config):
        width, self.d = config.hidden_size, config.hidden_size // config.num_attention_heads
        self.q_proj = nn.Linear(width, width, bias=False)
        self.k_proj = nn.Linear(width, config.num_key_value_heads * self.d, bias=False)
        self.v_proj = nn.Linear(width, config.num_key_value_heads * self.d, bias=False)
        self.o_proj = nn.Linear(width, width, bias=False)

    def forward(self, x, turns, cache):
        n, t, width = x.shape
        q, k, v = (
            layer(x).reshape(n, t, -1, self.d).swapaxes(1, 2)  # (N, heads, T, d)
            for layer in (self.q_proj, self.k_proj, self.v_proj)
        )
        q, k = rotate(q, *turns), rotate(k, *turns)
        y = nn.functional.attention(q, k, v, causal=True, enable_gqa=True, cache=cache)
        return self.o_proj(y.swapaxes(1, 2).reshape(n, t, width))  # the heads side by side


class SwiGLU(nn.Module):
    def __init__(self, config):
        self.gate_proj = nn.Linear(config.hidden_size, config.intermediate_size, bias=False)
        self.up_proj = nn.Linear(config.hidden_size, config.intermediate_size, bias=False)
        self.down_proj = nn.Linear(config.intermediate_size, config.hidden_size, bias=False)

    def forward(self, x):
        gate = self.gate_proj(x)
        return self.down_proj(gate * tn.sigmoid(gate) * self.up_proj(x))


class Block(nn.Module):
    def __init__(self, config):
        self.input_layernorm, self.self_attn = RMSNorm(config), Attention(config)
        self.post_attention_layernorm, self.mlp = RMSNorm(config), SwiGLU(config)

    def forward(self, x, turns, cache):
        x = x + self.self_attn(self.input_layernorm(x), turns, cache)
        return x + self.mlp(self.post_attention_layernorm(x))


class Body(nn.Module):
    """Ids (N, T) to features (N, T, width). With caches, the ids continue those that they hold."""

    def __init__(self, config):
        self.embed_tokens = nn.Embedding(config.vocab_size, config.hidden_size)
        self.layers = [Block(config) for _ in range(config.num_hidden_layers)]
        self.norm = RMSNorm(config)
        self.base, self.d = config.rope_theta, config.hidden_size // config.num_attention_heads

    def turns(self, start, length):
        """The cosines and sines (T, d/2) for `rotate`. Each pair of entries turns at its own rate."""
        angles = (start + np.arange(length))[:, None] * self.base ** (-np.arange(0, self.d, 2) / self.d)
        return tn.cos(angles).astype(np.float32), tn.sin(angles).astype(np.float32)

    def forward(self, ids, caches):
        x = self.embed_tokens(ids)
        turns = self.turns(caches[0].length if caches[0] else 0, x.shape[1])
        for block, cache in zip(self.layers, caches):
            x = block(x, turns, cache)
        return self.norm(x)


class Llama(models.LanguageModel):
    """Its base class gives it `generate` and `stream`, which `backend` compiles."""

    def __init__(self, config, seq_len):
        self.vocab_size, self.seq_len, self.cached_layers = (
            config.vocab_size,
            seq_len,
            config.num_hidden_layers,
        )
        self.model = Body(config)

    def head(self, x):
        return x @ self.model.embed_tokens.weight.T  # the embeddings serve again

    def forward(self, ids):
        return self.head(self.model(ids, [None] * self.cached_layers))  # (N, T, vocab)

    def next_logits(self, ids, caches):
        return self.head(self.model(ids, caches)[:, -1])  # (N, vocab)


def load(seq_len=1024):
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    config = SimpleNamespace(**json.loads(Path(hf_hub_download(NAME, "config.json")).read_bytes()))
    with nn.init.skipped():
        model = Llama(config, seq_len)
    nn.load(hf_hub_download(NAME, "model.safetensors"), model)  # bfloat16 becomes float32
    return model, Tokenizer.from_file(hf_hub_download(NAME, "tokenizer.json"))


def answer(model, tokenizer, question, length):
    prompt = tokenizer.encode(CHAT.format(question=question)).ids
    ids = model.generate(prompt, length, temperature=0, stop=tokenizer.token_to_id("<|im_end|>"))
    return tokenizer.decode(ids)


def draw(model, tokenizer, text, path):
    """Where each head of the first block looks."""
    ids, body = tokenizer.encode(text).ids, model.model
    y = body.layers[0](body.embed_tokens([ids]), body.turns(0, len(ids)), None)
    tn.plots.attention(y, path, tokens=[tokenizer.decode([i]) for i in ids])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("question", nargs="?", default="What is the capital of France?")
    parser.add_argument("--length", type=int, default=200, help="the most tokens in the answer")
    parser.add_argument("--backend", choices=["auto", "c", "numpy"], help="compile; it pays on long answers")
    parser.add_argument("--picture", default="llama.png")
    given = parser.parse_args()

    model, tokenizer = load()
    model.backend = given.backend
    print(answer(model, tokenizer, given.question, given.length))
    draw(model, tokenizer, given.question, given.picture)


if __name__ == "__main__":
    main()
