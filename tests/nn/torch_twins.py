"""The PyTorch counterpart of each layer: its namesake, or where there is none, a few lines of PyTorch."""

import torch
from torch.nn import functional


class SelfAttention(torch.nn.Module):
    def __init__(self, d_model, heads, causal=False, bias=True):
        super().__init__()
        self.heads, self.causal = heads, causal
        self.query, self.key, self.value, self.output = (
            torch.nn.Linear(d_model, d_model, bias) for _ in range(4)
        )

    def forward(self, x, mask=None):
        q, k, v = (
            part(x).unflatten(-1, (self.heads, -1)).transpose(-3, -2)
            for part in (self.query, self.key, self.value)
        )
        seen = torch.ones(x.shape[-2], x.shape[-2], dtype=torch.bool)
        seen = seen.tril() if self.causal else seen
        if mask is not None:
            seen = seen & (mask.unsqueeze(-3) if mask.ndim == x.ndim else mask)
        y = functional.scaled_dot_product_attention(q, k, v, seen)
        return self.output(y.transpose(-3, -2).flatten(-2))


class TransformerBlock(torch.nn.Module):
    def __init__(self, d_model, heads, d_ff, causal=True, activation="relu", bias=True):
        super().__init__()
        self.attention_norm = torch.nn.LayerNorm(d_model, bias=bias)
        self.attention = SelfAttention(d_model, heads, causal, bias)
        self.feed_forward_norm = torch.nn.LayerNorm(d_model, bias=bias)
        up, down = torch.nn.Linear(d_model, d_ff, bias), torch.nn.Linear(d_ff, d_model, bias)
        self.feed_forward = torch.nn.ModuleDict({"up": up, "down": down})
        self.activation = {
            "relu": torch.nn.ReLU(),
            "gelu": torch.nn.GELU(),
            "gelu_tanh": torch.nn.GELU("tanh"),
        }[activation]

    def forward(self, x, mask=None):
        x = x + self.attention(self.attention_norm(x), mask)
        return x + self.feed_forward.down(self.activation(self.feed_forward.up(self.feed_forward_norm(x))))


class PositionalEmbedding(torch.nn.Module):
    def __init__(self, seq_len, d_model, learned=False):
        super().__init__()
        rates = 1e-4 ** (torch.arange(0, d_model, 2, dtype=torch.float64) / d_model)
        angles = torch.outer(torch.arange(seq_len, dtype=torch.float64), rates)
        table = torch.stack([angles.sin(), angles.cos()], -1).flatten(1)[:, :d_model]
        self.weight = torch.nn.Parameter(table.clone()) if learned else table

    def forward(self, x):
        return x + self.weight[: x.shape[-2]]


class ClassesLast:
    def forward(self, logits, target):
        if logits.ndim > 2:  # PyTorch has the classes on axis 1
            logits, target = (
                logits.movedim(-1, 1).contiguous(),
                target.movedim(-1, 1) if target.is_floating_point() else target,
            )
        return super().forward(logits, target)


class CrossEntropyLoss(ClassesLast, torch.nn.CrossEntropyLoss):
    pass


class NLLLoss(ClassesLast, torch.nn.NLLLoss):
    pass


class HingeLoss(torch.nn.MarginRankingLoss):
    def __init__(self, reduction="mean"):
        super().__init__(margin=1, reduction=reduction)

    def forward(self, score, target):
        return super().forward(score, torch.zeros_like(score), target)


def twin(case):
    kind = globals().get(case.layer) or getattr(torch.nn, case.layer)
    settings = {name: torch.tensor(s) if isinstance(s, list) else s for name, s in case.settings.items()}
    settings.pop("inplace", None)  # PyTorch refuses it on a leaf
    return kind(**settings).double().train(case.training)
