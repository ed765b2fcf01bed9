"""examples/llama.py is the transformers library's Llama, with and without its caches."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import tinygrad_nu as tn
from tinygrad_nu import models

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "llama.py"))
TINY = {"vocab_size": 13, "hidden_size": 16, "intermediate_size": 12, "num_hidden_layers": 2}
TINY |= {"num_attention_heads": 4, "num_key_value_heads": 2, "rms_norm_eps": 1e-5, "rope_theta": 100}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("backend", [None, "numpy", pytest.param("auto", marks=pytest.mark.slow)])
def test_cached_generation_equals_recomputing_the_window(backend, rng):
    tn.seed(0)
    model = EXAMPLE["Llama"](SimpleNamespace(**TINY), seq_len=14)
    model.backend, model.model.embed_tokens.weight.data = backend, rng.normal(0, 0.2, (13, 16))
    for prompt in ([1, 2], list(range(10))):
        expected = models.generate(lambda ids: model(ids), prompt, 15, seq_len=14, rng=0)
        assert model.generate(prompt, 15, rng=0) == expected and len(set(expected)) > 3


@pytest.mark.hub
def test_smollm2_gives_the_logits_and_the_text_of_transformers():
    import torch
    import transformers

    ours, tokenizer = EXAMPLE["load"](seq_len=128)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(EXAMPLE["NAME"]).float().eval()
    theirs.model.rotary_emb = type(theirs.model.rotary_emb)(theirs.config)  # never rounded to bfloat16
    ids = tokenizer.encode(EXAMPLE["CHAT"].format(question="Why is the sky blue?")).ids
    with tn.no_grad(), torch.no_grad():
        assert np.abs(ours([ids]).numpy() - theirs(torch.tensor([ids])).logits.numpy()).max() < 1e-3
    expected = theirs.generate(torch.tensor([ids]), max_new_tokens=20, do_sample=False)[0].tolist()
    for ours.backend in (None, "auto"):
        assert ids + ours.generate(ids, 20, temperature=0) == expected


@pytest.mark.hub
def test_the_program_answers_and_draws(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["llama.py", "What is the capital of Japan?", "--length", "12"])
    EXAMPLE["main"]()
    assert "Tokyo" in capsys.readouterr().out and Path("llama.png").is_file()
