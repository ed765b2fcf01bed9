"""`tinygrad-nu generate` compiles a long text, and not a short one."""

import pytest

import tinygrad_nu as tn
from tests.tools.trainers import succeed
from tinygrad_nu import models, nn
from tinygrad_nu.tools import prompting


def model_of(layers, seq_len, lines=False):
    tokenizer = models.Tokenizer.fit("abc\n", lines=lines)
    model = models.MiniTransformer(tokenizer.vocab_size, seq_len, 4, 1, 4, layers, dtype=float)
    model.tokenizer = tokenizer
    return model


@pytest.mark.parametrize(
    ("layers", "seq_len", "lines", "length", "pays"),
    [
        (4, 64, False, 200, False),
        (4, 64, False, 600, True),
        (6, 1024, False, 200, True),
        (6, 1024, False, 20, False),
        (4, 64, True, 600, False),
    ],
)
def test_when_compiling_pays(layers, seq_len, lines, length, pays, monkeypatch):
    monkeypatch.setattr(prompting, "find_compiler", lambda: ("cc",))
    assert prompting.compiling_pays(model_of(layers, seq_len, lines), 1, length) == pays
    monkeypatch.setattr(prompting, "find_compiler", lambda: None)
    assert not prompting.compiling_pays(model_of(layers, seq_len, lines), 1, length)


@pytest.mark.parametrize(("length", "compiles"), [(5, False), (420, True)])
def test_the_text_is_eager_s_either_way(length, compiles, tmp_path, monkeypatch):
    if not prompting.find_compiler():
        pytest.skip("there is no C compiler")
    nn.save(tmp_path / "lm", model := model_of(2, 512))
    jit, compiled = tn.jit, []
    monkeypatch.setattr(tn, "jit", lambda *arguments: compiled.append(arguments) or jit(*arguments))
    out = succeed("generate", tmp_path / "lm", "--prompt", "a", "--length", length, "--seed", 1).out
    expected = model.tokenizer.decode(model.generate(model.tokenizer.encode("a"), length, 0.8, rng=1))
    assert (out, bool(compiled)) == (f"a{expected}\n", compiles)
