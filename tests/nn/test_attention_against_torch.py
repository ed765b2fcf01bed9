"""Attention's values and gradients against PyTorch's, over generated arguments."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tinygrad_nu import nn

pytestmark = pytest.mark.peers


def assert_same(ours, theirs, arrays, rng, atol=1e-10):
    import torch

    values = [tn.Value(array, requires_grad=True) for array in arrays]
    tensors = [torch.tensor(array, requires_grad=True) for array in arrays]
    y, expected = ours(*values), theirs(*tensors)
    assert_allclose(y.numpy(), expected.detach(), atol=atol)
    g = rng.normal(size=y.shape)
    wanted = torch.autograd.grad(expected, tensors, torch.tensor(g))
    for found, gradient in zip(tn.gradients((y * g).sum(), values), wanted):
        assert_allclose(found.numpy(), gradient, atol=atol)


def copy_weights(pairs):
    for ours, theirs in pairs:
        ours.load_state_dict({name: tensor.numpy() for name, tensor in theirs.state_dict().items()})


def copy_attention(ours, theirs):
    packed = theirs.in_proj_weight
    weights = [getattr(theirs, f"{x}_proj_weight") for x in "qkv"] if packed is None else packed.chunk(3)
    for layer, weight, bias in zip([ours.query, ours.key, ours.value], weights, theirs.in_proj_bias.chunk(3)):
        layer.load_state_dict({"weight": weight.detach().numpy(), "bias": bias.detach().numpy()})
    copy_weights([(ours.output, theirs.out_proj)])


def randomised(module, seed):
    import torch

    torch.manual_seed(seed)
    for parameter in module.double().parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return module


@pytest.mark.parametrize("seed", range(40))
def test_the_function(seed):
    import torch

    rng = np.random.default_rng(seed)
    groups, share, queries, keys, d, dv = rng.integers(1, 5, 6).tolist()
    batch, causal = [(), (2,), (3, 1)][seed % 3], seed % 4 == 0
    keys = queries if causal else keys
    shapes = [(groups * share, queries, d), (groups, keys, d), (groups, keys, dv)]
    mask = rng.random((*batch, rng.choice([1, groups * share]), queries, keys)) < 0.7 if seed % 2 else None
    options = {"scale": [None, 0.0, -0.7, 2.0][rng.integers(4)], "enable_gqa": share > 1 or seed % 5 == 0}
    if causal and options["scale"] is not None:  # PyTorch scales the -inf of its causal mask too
        options["scale"] = 0.3
    assert_same(
        lambda *qkv: nn.functional.attention(*qkv, mask, causal, **options),
        lambda *qkv: torch.nn.functional.scaled_dot_product_attention(
            *qkv, None if mask is None else torch.tensor(mask), is_causal=causal, **options
        ),
        [rng.normal(size=(*batch, *shape)) for shape in shapes],
        rng,
    )


@pytest.mark.parametrize("seed", range(10))
def test_cross_attention(seed):
    import torch

    rng = np.random.default_rng(seed)
    batch, heads, d_k, kdim, queries, keys = rng.integers(1, 6, 6).tolist()
    theirs = randomised(
        torch.nn.MultiheadAttention(heads * d_k, heads, kdim=kdim, vdim=kdim, batch_first=True), seed
    )
    copy_attention(ours := nn.SelfAttention(heads * d_k, heads, kdim=kdim, dtype=float), theirs)
    seen = np.arange(keys) <= rng.integers(keys, size=(batch, 1))
    assert_same(
        lambda x, memory: ours(x, seen[:, None], memory=memory),
        lambda x, memory: theirs(x, memory, memory, torch.tensor(~seen))[0],
        [rng.normal(size=(batch, queries, heads * d_k)), rng.normal(size=(batch, keys, kdim))],
        rng,
    )


@pytest.mark.parametrize("seed", range(6))
def test_a_decoder_block(seed):
    import torch

    rng = np.random.default_rng(seed)
    batch, heads, d_k, d_ff, queries, keys = rng.integers(2, 6, 6).tolist()
    sizes = heads * d_k, heads, d_ff
    theirs = randomised(
        torch.nn.TransformerDecoderLayer(*sizes, 0.0, batch_first=True, norm_first=True), seed
    )
    ours = nn.TransformerBlock(*sizes, cross_attention=True, dtype=float)
    copy_attention(ours.attention, theirs.self_attn)
    copy_attention(ours.cross_attention, theirs.multihead_attn)
    copy_weights([(ours.feed_forward.up, theirs.linear1), (ours.feed_forward.down, theirs.linear2)])
    norms = ours.attention_norm, ours.cross_attention_norm, ours.feed_forward_norm
    copy_weights(zip(norms, [theirs.norm1, theirs.norm2, theirs.norm3]))
    seen, later = np.arange(keys) <= rng.integers(keys, size=(batch, 1)), ~np.tri(queries, dtype=bool)
    assert_same(
        lambda x, memory: ours(x, memory=memory, memory_mask=seen[:, None]),
        lambda x, memory: theirs(x, memory, torch.tensor(later), memory_key_padding_mask=torch.tensor(~seen)),
        [rng.normal(size=(batch, length, heads * d_k)) for length in (queries, keys)],
        rng,
    )


@pytest.mark.parametrize("seed", range(6))
def test_rotary_positions_and_grouped_queries_are_llama_s(seed):
    import torch
    from transformers.models.llama import modeling_llama as llama

    rng = np.random.default_rng(seed)
    kv_heads, share, half, length = rng.integers(1, 5, 4).tolist()
    heads, base = kv_heads * share, [100.0, 10000.0][seed % 2]
    width = heads * 2 * half
    config = llama.LlamaConfig(
        hidden_size=width,
        num_attention_heads=heads,
        num_key_value_heads=kv_heads,
        rope_theta=base,
        attn_implementation="sdpa",
    )
    theirs, turns = randomised(llama.LlamaAttention(config, 0), seed), llama.LlamaRotaryEmbedding(config)
    ours = nn.SelfAttention(width, heads, True, bias=False, kv_heads=kv_heads, rotary=base, dtype=float)
    layers = [ours.query, ours.key, ours.value, ours.output]
    copy_weights(zip(layers, [theirs.q_proj, theirs.k_proj, theirs.v_proj, theirs.o_proj]))
    assert_same(
        ours,
        lambda x: theirs(x, turns(x, torch.arange(length)[None]), None)[0],
        [rng.normal(size=(2, length, width))],
        rng,
        atol=1e-3,  # their angles are float32
    )
