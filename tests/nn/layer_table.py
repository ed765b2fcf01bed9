"""One table of cases over every layer and loss, and a generator of more with random sizes and settings.

layer = case.build(np.float32)      # the same weights every time
inputs = case.inputs(np.float32)    # arrays; the float ones can be differentiated
scalar(layer(*inputs))              # one number that depends on every output
"""

from typing import NamedTuple

import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import nn


class Case:
    """`nn.<layer>(**settings)`, called on one input for each recipe: a shape, or a function of an rng."""

    def __init__(self, layer, *recipes, training=True, **settings):
        self.layer, self.recipes, self.training, self.settings = layer, recipes, training, settings

    @property
    def name(self):
        settings = ",".join(f"{name}={setting}" for name, setting in self.settings.items())
        return f"{self.layer}({settings}){self.inputs()[0].shape}{'' if self.training else '-eval'}".replace(
            " ", ""
        )

    @property
    def random(self):
        """Does it draw dropout masks?"""
        return self.training and (self.layer == "Dropout" or "dropout" in self.settings)

    @property
    def has_true_gradient(self):
        """The row `padding_idx` affects the output, but gets no gradient."""
        return "padding_idx" not in self.settings

    def build(self, dtype=np.float64):
        """Its weights are all random: a scale of 1 or a bias of 0 would hide mistakes."""
        rng = np.random.default_rng(1)
        layer = getattr(nn, self.layer)(**self.settings).astype(dtype).train(self.training)
        floats = {name: array for name, array in layer.state_dict().items() if array.dtype.kind == "f"}
        weights = {
            name: rng.uniform(
                0.3 if name in self.settings else 0.5 if name == "running_var" else -0.8, 0.8, array.shape
            )
            for name, array in floats.items()
        }
        layer.load_state_dict(weights, strict=False)
        return layer

    def inputs(self, dtype=np.float64, seed=0):
        rng = np.random.default_rng(seed)
        arrays = [recipe(rng) if callable(recipe) else rng.standard_normal(recipe) for recipe in self.recipes]
        return [
            array.astype(dtype) if array.dtype.kind == "f" else array for array in map(np.asarray, arrays)
        ]


def outputs(result):
    """The tensors of a result, which for a recurrent layer is a nest of tuples."""
    return [tensor for part in result for tensor in outputs(part)] if isinstance(result, tuple) else [result]


def upstream(shape):
    return np.random.default_rng(2).standard_normal(shape)


def scalar(result):
    return sum((y * upstream(y.shape).astype(y.dtype)).sum() for y in outputs(result))


def leaves(arrays, device="cpu"):
    return [tn.Value(array).to(device).requires_grad_(array.dtype.kind == "f") for array in arrays]


def ids(shape, size, ignored=None):
    def recipe(rng):
        chosen = rng.integers(size, size=shape)
        if ignored is not None:
            chosen.flat[1::3] = ignored
        return chosen

    return recipe


def chances(shape):
    return lambda rng: rng.uniform(0.05, 0.95, shape)


def distributions(shape):
    return lambda rng: rng.dirichlet(np.ones(shape[-1]), shape[:-1])


def signs(shape):
    return lambda rng: rng.choice([-1.0, 1.0], shape)


def mask(shape):
    """Every query sees the first key, so that no row is empty."""
    return lambda rng: (rng.random(shape) < 0.6) | (np.arange(shape[-1]) == 0)


CASES = [
    Case("Linear", (2, 3, 4), in_features=4, out_features=5),
    Case("Linear", (4,), in_features=4, out_features=1, bias=False),
    Case("Embedding", ids((2, 5), 4), num_embeddings=4, embedding_dim=3),
    Case("Embedding", ids((2, 5), 3), num_embeddings=3, embedding_dim=2, padding_idx=-2),
    Case("Flatten", (2, 3, 4)),
    Case("Flatten", (2, 3, 4), start_dim=0, end_dim=-2),
    Case("Conv1d", (2, 3, 9), in_channels=3, out_channels=4, kernel_size=3),
    Case("Conv1d", (2, 11), in_channels=2, out_channels=3, kernel_size=3, stride=2, padding=2, dilation=2),
    Case("Conv1d", (2, 1, 6), in_channels=1, out_channels=2, kernel_size=4, padding="same", bias=False),
    Case(
        "Conv2d",
        (2, 2, 5, 6),
        in_channels=2,
        out_channels=3,
        kernel_size=(2, 3),
        stride=(2, 1),
        padding=(0, 1),
    ),
    Case("Conv2d", (1, 6, 5), in_channels=1, out_channels=2, kernel_size=2, padding="valid", dilation=(2, 1)),
    Case(
        "ConvTranspose1d",
        (2, 3, 4),
        in_channels=3,
        out_channels=2,
        kernel_size=3,
        stride=2,
        padding=1,
        output_padding=1,
    ),
    Case(
        "ConvTranspose1d", (2, 4), in_channels=2, out_channels=3, kernel_size=2, output_padding=2, dilation=3
    ),
    Case(
        "ConvTranspose2d",
        (2, 2, 3, 2),
        in_channels=2,
        out_channels=3,
        kernel_size=(2, 3),
        stride=(3, 1),
        padding=(0, 1),
    ),
    Case("Conv1d", (4, 7), in_channels=4, out_channels=6, kernel_size=3, groups=2),
    Case("Conv2d", (2, 3, 4, 5), in_channels=3, out_channels=3, kernel_size=3, padding=1, groups=3),
    Case(
        "Conv2d", (1, 3, 4), in_channels=1, out_channels=2, kernel_size=3, padding=1, padding_mode="reflect"
    ),
    Case("ConvTranspose2d", (2, 4, 3, 2), in_channels=4, out_channels=6, kernel_size=2, stride=2, groups=2),
    Case("MaxPool1d", (2, 3, 12), kernel_size=4),
    Case("MaxPool1d", (3, 11), kernel_size=3),
    Case("MaxPool1d", (2, 2, 8), kernel_size=3, stride=2, padding=1),
    Case("MaxPool2d", (2, 2, 5, 6), kernel_size=2),
    Case("MaxPool2d", (2, 5, 6), kernel_size=(3, 2), stride=(1, 2), padding=(1, 0)),
    Case("AvgPool1d", (2, 3, 7), kernel_size=2),
    Case("AvgPool1d", (3, 7), kernel_size=3, stride=1, padding=1),
    Case("AvgPool2d", (2, 2, 5, 4), kernel_size=(3, 2), stride=2, padding=1),
    Case("AdaptiveAvgPool1d", (2, 7), output_size=3),
    Case("AdaptiveAvgPool2d", (2, 2, 3, 4), output_size=1),
    Case("AdaptiveAvgPool2d", (2, 2, 3, 4), output_size=(5, 2)),
    Case("Upsample", (2, 2, 2, 3), scale_factor=2),
    Case("Upsample", (2, 2, 5), size=3, mode="linear", align_corners=True),
    Case("Upsample", (1, 2, 3, 4), scale_factor=(1.5, 2), mode="bilinear"),
    Case("RMSNorm", (2, 3, 5), normalized_shape=5),
    Case("RMSNorm", (2, 3, 4), normalized_shape=(3, 4), eps=0.1, elementwise_affine=False),
    Case("GroupNorm", (2, 4, 2, 3), num_groups=2, num_channels=4),
    Case("LayerNorm", (2, 3, 5), normalized_shape=5),
    Case("LayerNorm", (2, 3, 4), normalized_shape=(3, 4), bias=False, eps=0.1),
    Case("LayerNorm", (5,), normalized_shape=5, elementwise_affine=False),
    Case("BatchNorm1d", (5, 3), num_features=3),
    Case("BatchNorm1d", (2, 3, 4), num_features=3, affine=False, momentum=0.3),
    Case("BatchNorm1d", (4, 2), num_features=2, momentum=None),
    Case("BatchNorm1d", (1, 3, 4), num_features=3, training=False),
    Case("BatchNorm2d", (2, 3, 2, 4), num_features=3, eps=0.01),
    *(Case(layer, (3, 4)) for layer in ("Identity", "ReLU", "Tanh", "Sigmoid", "Softplus", "GELU")),
    Case("SiLU", (3, 4), inplace=True),
    Case("ELU", (3, 4), alpha=0.7),
    Case("GELU", (3, 4), approximate="tanh"),
    Case("LeakyReLU", (3, 4), negative_slope=0.2),
    Case("Softmax", (3, 4), dim=0),
    Case("LogSoftmax", (3, 4), dim=-1),
    Case("Dropout", (4, 5), p=0.3),
    Case("Dropout", (4, 5), p=0.3, training=False),
    Case("PositionalEmbedding", (2, 3, 5), seq_len=4, d_model=5),
    Case("PositionalEmbedding", (2, 3, 4), seq_len=5, d_model=4, learned=True),
    Case("PositionalEmbedding", (3, 4), seq_len=3, d_model=4, learned=True),
    Case("SelfAttention", (2, 3, 6), d_model=6, heads=2),
    Case("SelfAttention", (4, 6), d_model=6, heads=3, causal=True, bias=False),
    Case("SelfAttention", (2, 4, 4), mask((2, 1, 4)), d_model=4, heads=2, causal=True),
    Case("SelfAttention", (3, 4, 4), mask((3, 2, 4, 4)), d_model=4, heads=2),
    Case("TransformerBlock", (2, 3, 4), d_model=4, heads=2, d_ff=6),
    Case(
        "TransformerBlock",
        (3, 4),
        mask((3, 3)),
        d_model=4,
        heads=1,
        d_ff=5,
        causal=False,
        activation="gelu",
        bias=False,
    ),
    Case("TransformerBlock", (2, 3, 4), d_model=4, heads=2, d_ff=6, activation="gelu_tanh", dropout=0.2),
    Case("RNN", (4, 2, 3), input_size=3, hidden_size=2),
    Case("RNN", (3, 2), (2, 3), input_size=2, hidden_size=3, num_layers=2, nonlinearity="relu", bias=False),
    Case("GRU", (2, 3, 2), (2, 2, 3), input_size=2, hidden_size=3, batch_first=True, bidirectional=True),
    Case("GRU", (3, 2, 2), input_size=2, hidden_size=3, num_layers=2, dropout=0.3),
    Case("RNNCell", (2, 3), (2, 2), input_size=3, hidden_size=2, nonlinearity="relu"),
    Case("GRUCell", (3,), (2,), input_size=3, hidden_size=2),
    Case("LSTMCell", (2, 3), input_size=3, hidden_size=2),
    Case("LSTM", (3, 2, 2), input_size=2, hidden_size=3),
    Case("LSTM", (2, 3), input_size=3, hidden_size=2, num_layers=2, bidirectional=True),
    Case("MSELoss", (3, 2), (3, 2)),
    Case("MSELoss", (3,), (3,), reduction="none"),
    Case("CrossEntropyLoss", (2, 3, 5), ids((2, 3), 5)),
    Case("CrossEntropyLoss", (5,), ids((), 5), reduction="sum"),
    Case("CrossEntropyLoss", (6, 4), ids((6,), 4, ignored=-100), label_smoothing=0.1),
    Case("CrossEntropyLoss", (6, 4), ids((6,), 4, ignored=0), ignore_index=0, reduction="none"),
    Case("CrossEntropyLoss", (3, 4), distributions((3, 4)), label_smoothing=0.2),
    Case("BCELoss", chances((3, 2)), chances((3, 2))),
    Case("BCEWithLogitsLoss", (3, 2), chances((3, 2)), reduction="sum"),
    Case("BCEWithLogitsLoss", (3, 2), chances((3, 2)), weight=[[1.0]] * 3, pos_weight=[1.0] * 2),
    Case("CrossEntropyLoss", (6, 3), ids((6,), 3, ignored=-100), weight=[1.0] * 3, label_smoothing=0.1),
    Case("NLLLoss", (2, 3, 4), ids((2, 3), 4, ignored=1), weight=[1.0] * 4, ignore_index=1),
    Case("L1Loss", (3, 2), (3, 2)),
    Case("HuberLoss", (4, 3), (4, 3), delta=0.7),
    Case("SmoothL1Loss", (4, 3), (4, 3), beta=1.5, reduction="sum"),
    Case("KLDivLoss", (3, 4), distributions((3, 4)), reduction="batchmean"),
    Case("HingeLoss", (6,), signs((6,))),
]


class Dice(NamedTuple):
    rng: np.random.Generator

    def size(self, low=1, high=4):
        return int(self.rng.integers(low, high + 1))

    def sizes(self, count, low=1, high=4):
        return tuple(self.size(low, high) for _ in range(count))

    def choice(self, *options):
        return options[self.size(0, len(options) - 1)]

    def flags(self, *names):
        return {name: self.choice(False, True) for name in names}

    def batch(self, most=1):
        return self.sizes(self.size(0, most))


def _windowed(dice, axes):
    kernel, stride, dilation = (dice.sizes(axes, 1, 3) for _ in range(3))
    groups = dice.choice(1, 1, 2, 3)
    channels, batch = groups * dice.size(), dice.batch()
    shape = (*batch, channels, *(d * (k - 1) + dice.size(1, 6) for k, d in zip(kernel, dilation)))
    window = {"kernel_size": kernel, "stride": stride}
    filters = {
        "in_channels": channels,
        "out_channels": groups * dice.size(),
        "groups": groups,
        "dilation": dilation,
        **dice.flags("bias"),
    }
    yield Case(f"Conv{axes}d", shape, **filters, **window, padding=dice.sizes(axes, 0, 3))
    yield Case(f"Conv{axes}d", shape, **filters, kernel_size=kernel, padding="same")
    mode = {
        "padding": dice.choice("same", 1),
        "padding_mode": dice.choice("reflect", "replicate", "circular"),
    }
    yield Case(
        f"Conv{axes}d", (*shape[:-axes], *dice.sizes(axes, 7, 8)), **filters, kernel_size=kernel, **mode
    )
    extra = tuple(dice.size(0, max(s, d) - 1) for s, d in zip(stride, dilation))
    padding = tuple(dice.size(0, k - 1) for k in kernel)
    yield Case(f"ConvTranspose{axes}d", shape, **filters, **window, padding=padding, output_padding=extra)
    for kind in ("Max", "Avg"):
        yield Case(f"{kind}Pool{axes}d", shape, **window, padding=tuple(dice.size(0, k // 2) for k in kernel))
        yield Case(f"{kind}Pool{axes}d", shape, kernel_size=kernel)
    shape = (dice.size(2, 5), channels, *dice.sizes(dice.size(0, 1) if axes == 1 else 2))
    yield Case(f"BatchNorm{axes}d", shape, num_features=channels, **dice.flags("affine", "training"))
    yield Case("GroupNorm", (*shape, 2), num_groups=groups, num_channels=channels, **dice.flags("affine"))


def _resized(dice, axes):
    shape, sizes = (*dice.sizes(2), *dice.sizes(axes, 2, 9)), dice.sizes(axes, 1, 12)
    wanted = dice.choice(sizes, sizes[0], (None, *sizes[1:]) if axes == 2 else 1)
    yield Case(f"AdaptiveAvgPool{axes}d", shape[dice.size(0, 1) :], output_size=wanted)
    factors = tuple(dice.choice(0.5, 0.7, 1, 1.5, 2, 2.6, 3) for _ in range(axes))
    for size in ({"size": dice.choice(sizes, sizes[0])}, {"scale_factor": dice.choice(factors, factors[0])}):
        yield Case("Upsample", shape, **size)
        yield Case(
            "Upsample", shape, **size, mode="bi" * (axes - 1) + "linear", **dice.flags("align_corners")
        )


def _sequential(dice):
    heads, steps, batch = dice.size(1, 3), dice.size(1, 6), dice.batch(2)
    width = heads * dice.size(2, 3)
    x = (*batch, steps, width)
    masks = dice.choice(
        [], [mask((steps, steps))], [mask((*batch, 1, steps))], [mask((*batch, heads, steps, steps))]
    )
    yield Case("SelfAttention", x, *masks, d_model=width, heads=heads, **dice.flags("causal", "bias"))
    yield Case(
        "TransformerBlock",
        x,
        *masks,
        d_model=width,
        heads=heads,
        d_ff=dice.size(1, 8),
        activation=dice.choice("relu", "gelu", "gelu_tanh"),
        **dice.flags("causal", "bias"),
    )
    yield Case(
        "PositionalEmbedding", x, seq_len=steps + dice.size(0, 2), d_model=width, **dice.flags("learned")
    )
    for layer in ("RNN", "GRU", "LSTM"):
        steps, batch, hidden, depth = dice.size(1, 24), dice.batch(), dice.size(), dice.size(1, 3)
        flags = dice.flags("bias", "batch_first", "bidirectional")
        x = (*batch, steps, width) if flags["batch_first"] else (steps, *batch, width)
        start = [(depth * (1 + flags["bidirectional"]), *batch, hidden)] * (layer != "LSTM") * dice.size(0, 1)
        yield Case(layer, x, *start, input_size=width, hidden_size=hidden, num_layers=depth, **flags)
        state = [(*batch, hidden)] * len(start)
        yield Case(
            f"{layer}Cell", (*batch, width), *state, input_size=width, hidden_size=hidden, bias=flags["bias"]
        )


def _dense(dice):
    width = dice.size(1, 7)
    x = (*dice.batch(3), width)
    yield Case("Linear", x, in_features=width, out_features=dice.size(), **dice.flags("bias"))
    yield Case("Embedding", ids(x, 5), num_embeddings=5, embedding_dim=dice.size())
    yield Case("Embedding", ids(x, 3), num_embeddings=3, embedding_dim=2, padding_idx=dice.size(-3, 2))
    settings = {"eps": dice.choice(None, 0.1), **dice.flags("elementwise_affine")}
    yield Case("RMSNorm", x, normalized_shape=x[-dice.size(1, len(x)) :], **settings)
    yield dice.choice(Case("SiLU", x), Case("ELU", x, alpha=dice.choice(0.3, 1.0)))
    yield Case(
        "LayerNorm",
        x,
        normalized_shape=x[-dice.size(1, len(x)) :],
        **dice.flags("elementwise_affine", "bias"),
    )
    yield Case(dice.choice("ReLU", "Tanh", "Sigmoid", "Softplus", "GELU", "LeakyReLU"), x)
    yield Case(dice.choice("Softmax", "LogSoftmax"), x, dim=dice.size(-len(x), len(x) - 1))
    reduction = dice.choice("mean", "sum", "none")
    yield Case("MSELoss", x, x, reduction=reduction)
    yield Case("L1Loss", x, x, reduction=reduction)
    yield Case("HuberLoss", x, x, reduction=reduction, delta=dice.choice(0.4, 1.0, 2.0))
    yield Case("SmoothL1Loss", x, x, reduction=reduction, beta=dice.choice(0.0, 0.4, 2.0))
    yield Case(
        "KLDivLoss", x, chances(x), reduction=dice.choice(reduction, "batchmean"), **dice.flags("log_target")
    )
    weight, pos_weight = (dice.choice(None, [1.0] * width) for _ in range(2))  # `build` makes them random
    yield Case("BCELoss", chances(x), chances(x), reduction=reduction, weight=weight)
    yield Case("BCEWithLogitsLoss", x, chances(x), reduction=reduction, weight=weight, pos_weight=pos_weight)
    yield Case("NLLLoss", (2, *x), ids((2, *x[:-1]), width, ignored=-100), reduction=reduction, weight=weight)
    yield Case("HingeLoss", x, signs(x), reduction=reduction)
    for target in (ids((2, *x[:-1]), width, ignored=-100), distributions((2, *x))):
        settings = {"reduction": reduction, "label_smoothing": dice.choice(0.0, 0.2), "weight": weight}
        yield Case("CrossEntropyLoss", (2, *x), target, **settings)


def generated(seed):
    """About one case of each layer, with sizes and settings drawn from this seed."""
    dice = Dice(np.random.default_rng(seed))
    return [
        *_windowed(dice, 1),
        *_windowed(dice, 2),
        *_sequential(dice),
        *_dense(dice),
        *_resized(dice, 1),
        *_resized(dice, 2),
    ]
