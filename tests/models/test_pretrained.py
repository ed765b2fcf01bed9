import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tinygrad_nu import models, nn

NAME = "distilbert/distilgpt2"
PROMPT = "The history of science is the study of how"
SCRIPTS = "Naïve  cafés:\r\nআমি বাংলায় গান গাই 👩‍🔬 <|endoftext|>it's 1,024"


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ('{"model_type": "bert"}', "only the GPT-2 family"),
        ('{"model_type": "gpt2", "scale_attn_weights": false}', "sets scale_attn_weights to False"),
        ('{"model_type": "gpt2", "activation_function": "swish"}', "sets activation_function to 'swish'"),
        ('{"model_type": "gpt2", "n_layer": "6"}', "sets n_layer to '6'"),
        ('{"model_type": "gpt2", "eos_token_id": "end"}', "sets eos_token_id to 'end'"),
        ("[1]", "not a JSON object"),
        ("{", "not a JSON object"),
    ],
)
def test_other_configurations_are_refused(tmp_path, config, message):
    (tmp_path / "config.json").write_text(config)
    with pytest.raises(ValueError, match=message):
        models.from_pretrained(tmp_path)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"config\.json is missing"):
        models.from_pretrained(tmp_path)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ImportError, match=r"tinygrad_nu\[hub\]"):
        models.from_pretrained(NAME)


@pytest.fixture
def tiny(tmp_path):
    """A random GPT-2 of the transformers library's, saved in `tmp_path` with a tokenizer."""
    import tokenizers
    import torch
    import transformers

    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator([PROMPT] * 2, 270, special_tokens=["<|endoftext|>"], show_progress=False)
    tokenizer.save_model(str(tmp_path))
    torch.manual_seed(0)
    sizes = {"vocab_size": 270, "n_positions": 16, "n_embd": 12, "n_head": 3, "n_layer": 2, "n_inner": 20}
    theirs = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    theirs.save_pretrained(tmp_path)
    return theirs.eval()


@pytest.mark.peers
def test_a_folder_gives_the_same_loss_and_gradients(tmp_path, tiny, rng):
    import torch

    ours, _ = models.from_pretrained(tmp_path)
    ids = rng.integers(270, size=(2, 9))
    loss = ours.loss(ids[:, :-1], ids[:, 1:])
    expected = tiny(torch.tensor(ids), labels=torch.tensor(ids)).loss
    loss.backward()
    expected.backward()
    assert loss.item() == pytest.approx(expected.item(), abs=1e-5)
    assert_allclose(ours.embedding.weight.grad.numpy(), tiny.transformer.wte.weight.grad, atol=1e-5)
    key = tiny.transformer.h[0].attn.c_attn.weight.grad[:, 12:24].T
    assert_allclose(ours.blocks[0].attention.key.weight.grad.numpy(), key, atol=1e-5)


@pytest.mark.peers
def test_bfloat16_shards_load(tmp_path, tiny):
    import torch

    (tmp_path / "model.safetensors").unlink()
    tiny.bfloat16().save_pretrained(tmp_path, max_shard_size="3KB")
    assert len(list(tmp_path.glob("model-*"))) > 2
    expected = tiny.float()(torch.tensor([[3, 1, 4]])).logits[0].detach()
    assert_allclose(models.from_pretrained(tmp_path)[0]([3, 1, 4]).numpy(), expected, atol=1e-5)


@pytest.mark.peers
@pytest.mark.usefixtures("tiny")
def test_it_is_fine_tuned_and_saved_with_its_tokenizer(tmp_path):
    model, tokenizer = models.from_pretrained(tmp_path)
    ids = tokenizer.encode(SCRIPTS)
    first = model.train_step(ids[:8], ids[1:9])
    nn.save(tmp_path / "tuned.safetensors", model)
    loaded = models.load(tmp_path / "tuned.safetensors")
    assert loaded.train_step(ids[:8], ids[1:9]) == model.train_step(ids[:8], ids[1:9]) < first
    assert loaded.tokenizer.encode(SCRIPTS) == ids
    pieces = list(loaded.tokenizer.decode_stream(ids))
    assert "".join(pieces) == SCRIPTS
    assert "👩" in pieces  # four tokens


@pytest.mark.peers
@pytest.mark.usefixtures("tiny")
@pytest.mark.parametrize("change", [{"n_layer": 1}, {"n_layer": 3}, {"n_embd": 6}, {"vocab_size": 10**10}])
def test_weights_that_do_not_fit_the_configuration_are_refused(tmp_path, change):
    edit_config(tmp_path, **change)
    with pytest.raises(ValueError, match=r"cannot load.*model\.safetensors"):
        models.from_pretrained(tmp_path)


@pytest.mark.peers
@pytest.mark.usefixtures("tiny")
@pytest.mark.parametrize("name", ["vocab.json", "merges.txt", "tokenizer.json"])
def test_a_damaged_tokenizer_is_refused(tmp_path, name):
    (tmp_path / name).write_bytes(b"\xff{")
    with pytest.raises(ValueError, match=r"tokenizer.*is damaged"):
        models.from_pretrained(tmp_path)


@pytest.mark.peers
@pytest.mark.usefixtures("tiny")
def test_each_dropout_and_the_end_tokens_are_honoured_and_saved(tmp_path):
    model, _ = models.from_pretrained(tmp_path)
    text = model.generate([5], 8, rng=0, temperature=9, stop=())
    edit_config(tmp_path, attn_pdrop=0.2, embd_pdrop=0.3, resid_pdrop=0.0, eos_token_id=[text[6], text[3]])
    model, _ = models.from_pretrained(tmp_path)
    nn.save(tmp_path / "saved", model)
    for each in (model, models.load(tmp_path / "saved")):
        assert (each.blocks[1].attention.dropout, each.dropout.p, each.blocks[1].dropout.p) == (0.2, 0.3, 0)
        assert (each.end_id, each.generate([5], 8, rng=0, temperature=9)) == (text[6], text[:3])
    edit_config(tmp_path, eos_token_id=50256)
    assert models.from_pretrained(tmp_path)[0].end_id == 0


@pytest.mark.hub
class TestDistilGPT2:
    @pytest.fixture(scope="class")
    @staticmethod
    def pair():
        import transformers

        return models.from_pretrained(NAME)[0], transformers.AutoModelForCausalLM.from_pretrained(NAME).eval()

    def test_the_tokenizer(self, pair):
        import transformers

        tokenizer = pair[0].tokenizer
        ids = tokenizer.encode(SCRIPTS)
        assert ids == transformers.AutoTokenizer.from_pretrained(NAME).encode(SCRIPTS)
        assert tokenizer.decode(ids) == SCRIPTS

    def test_the_logits(self, pair):
        import torch

        ours, theirs = pair
        ids = ours.tokenizer.encode(PROMPT + SCRIPTS)
        with tn.no_grad(), torch.no_grad():
            assert np.abs(ours(ids).numpy() - theirs(torch.tensor([ids])).logits[0].numpy()).max() < 2e-3

    @pytest.mark.parametrize(
        ("length", "mine", "options"),
        [
            (40, {}, {}),
            (20, {"repetition_penalty": 1.3}, {"repetition_penalty": 1.3}),
            (8, {"beams": 3}, {"num_beams": 3}),
        ],
        ids=["greedy", "penalty", "beams"],
    )
    def test_the_text(self, pair, length, mine, options):
        import torch

        ours, theirs = pair
        ids = ours.tokenizer.encode(PROMPT)
        expected = theirs.generate(torch.tensor([ids]), max_new_tokens=length, do_sample=False, **options)
        assert ids + ours.generate(ids, length, temperature=0, **mine) == expected[0].tolist()

    def test_gradients_reach_the_input(self, pair):
        import torch

        ours, theirs = pair
        ids = ours.tokenizer.encode(PROMPT)
        x = ours.embedding(ids)
        [slope] = tn.gradients(ours.from_embeddings(x)[-1, 262], [x])
        twin = torch.tensor(x.numpy()[None], requires_grad=True)
        [expected] = torch.autograd.grad(theirs(inputs_embeds=twin).logits[0, -1, 262], twin)
        assert_allclose(slope.numpy(), expected[0], atol=1e-3 * expected.abs().max().item())


@pytest.mark.hub
def test_the_manual_s_example(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "models.md").read_text("utf-8")
    [example] = re.findall(r"```python no-run\n(.*?)```", page, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    exec(example, {"np": np, "tn": tn, "models": models})
    assert (tmp_path / "attention.png").is_file()
