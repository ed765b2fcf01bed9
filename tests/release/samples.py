"""Small objects to pickle, and a use of each. Run with a release on the path, this writes `samples.pickle`.

That file holds, by name, an object's pickle and what the release got from loading and using it.
"""

import pickle
from pathlib import Path

import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import models, nn

FILE = Path(__file__).with_name("samples.pickle")
TEXT = "the river wakes, the town sleeps"


def wave(*shape):
    return np.sin(np.arange(np.prod(shape), dtype=np.float32)).reshape(shape)


def value():
    x = tn.Value([1.0, 2.0], requires_grad=True, name="x")
    (x * x).sum().backward()
    return x


def use_value(x):
    (3 * x).sum().backward()
    return [x.name, x, x.grad]


def holder():
    module = nn.Module()
    module.unary = [tn.relu, tn.softmax, tn.sum, tn.gelu, tn.layernorm, tn.var, tn.jit(tn.tanh, "numpy")]
    module.binary = [tn.add, tn.multiply, tn.matmul, nn.functional.mse_loss]
    module.noise, module.mode = tn.rand, tn.no_grad
    return module


def use_holder(module):
    x = tn.Value(wave(2, 2))
    with module.mode():
        return [*(f(x) for f in module.unary), *(f(x, x.T) for f in module.binary), module.noise(3)]


def layer(make, *inputs):
    def use(module):
        outputs = module(*inputs)
        out = outputs[0] if isinstance(outputs, tuple) else outputs
        if module.parameters():
            (out * out).sum().backward()
        return [out, *module.state_dict().values(), *(p.grad for p in module.parameters())]

    return make, use


def train(parts):
    model, optimizer, schedule = parts
    for _ in range(2):
        optimizer.zero_grad()
        (model(wave(3, 2)) ** 2).sum().backward()
        optimizer.step()
        schedule.step()
    return [*model.parameters(), optimizer.lr]


def training(make_optimizer, make_schedule):
    def make():
        model = nn.Linear(2, 2)
        optimizer = make_optimizer(model.parameters())
        train(parts := (model, optimizer, make_schedule(optimizer)))
        return parts

    return make, train


def model(build, x, y):
    def make():
        (made := build()).train_step(x, y)
        return made

    return make, lambda made: [
        made.train_step(x, y),
        made.train_step(x, y),
        str(sorted(made.config().items())),
    ]


def conv_net():
    net = models.ConvNet(1, 8)
    net.add_conv1d(2, 3, "relu")
    net.add_max_pool1d(2)
    net.set_fc_head([net.flat_feature_size, (2, "sigmoid")])
    return net


def tokenizer(kind):
    def use(fitted):
        return [fitted.encode("the town"), fitted.decode(fitted.encode(TEXT)), fitted.vocab_size]

    return lambda: models.Tokenizer.fit(TEXT, kind), use


def report():
    x = tn.Value([1.0, 2.0], requires_grad=True, name="x")
    loss = eval(compile("(x * x).sum()", "model.py", "eval"))  # so that the report names no real file
    return tn.compare_gradients(loss, {x: [-2.0, -4.0]})


def use_report(found):
    (fault,) = found.faults
    return [
        bool(found),
        fault.op,
        fault.cause,
        fault.source.line,
        fault.worst.got,
        fault.cause in repr(found),
    ]


ROWS, SIGNALS, IMAGES, IDS = wave(3, 4), wave(2, 2, 4), wave(2, 2, 4, 4), np.array([[1, 2, 3], [4, 3, 2]])
ACTIVATIONS = (
    nn.GELU,
    nn.Identity,
    nn.LeakyReLU,
    nn.Tanh,
    nn.Softplus,
    nn.ReLU,
    nn.Sigmoid,
    nn.Softmax,
    nn.LogSoftmax,
)
CHANCES, LABELS = np.float32([0.2, 0.7]), np.float32([0, 1])

# name: (make it, use it)
SAMPLES = {
    "value": (value, use_value),
    "ops and functions": (holder, use_holder),
    "report": (report, use_report),
    "dense": layer(lambda: nn.Sequential(nn.Linear(4, 3), nn.LayerNorm(3), nn.Dropout(0.3)), ROWS),
    "activations": layer(lambda: nn.Sequential(*(kind() for kind in ACTIVATIONS)), ROWS),
    "signals": layer(
        lambda: nn.Sequential(
            nn.ConvTranspose1d(2, 2, 3), nn.Conv1d(2, 2, 3), nn.MaxPool1d(2), nn.AvgPool1d(2), nn.Flatten()
        ),
        SIGNALS,
    ),
    "images": layer(
        lambda: nn.Sequential(
            nn.ConvTranspose2d(2, 2, 3), nn.Conv2d(2, 2, 3), nn.MaxPool2d(2), nn.AvgPool2d(2)
        ),
        IMAGES,
    ),
    "BatchNorm1d": layer(lambda: nn.BatchNorm1d(2), SIGNALS),
    "BatchNorm2d": layer(lambda: nn.BatchNorm2d(2), IMAGES),
    "text": layer(
        lambda: nn.Sequential(nn.Embedding(5, 4), nn.PositionalEmbedding(3, 4), nn.TransformerBlock(4, 2, 4)),
        IDS,
    ),
    "RNN": layer(lambda: nn.RNN(4, 2), SIGNALS),
    "GRU": layer(lambda: nn.GRU(4, 2), SIGNALS),
    "LSTM": layer(lambda: nn.LSTM(4, 2), SIGNALS),
    "MSELoss": layer(nn.MSELoss, CHANCES, LABELS),
    "BCELoss": layer(nn.BCELoss, CHANCES, LABELS),
    "BCEWithLogitsLoss": layer(nn.BCEWithLogitsLoss, CHANCES, LABELS),
    "HingeLoss": layer(nn.HingeLoss, CHANCES, 2 * LABELS - 1),
    "CrossEntropyLoss": layer(nn.CrossEntropyLoss, ROWS, IDS[0]),
    "SGD": training(lambda p: nn.optim.SGD(p, 0.1, momentum=0.9), nn.optim.LinearLR),
    "RMSprop": training(nn.optim.RMSprop, nn.optim.LinearLR),
    "Adam": training(lambda p: nn.optim.Adam(p, 0.1), lambda o: nn.optim.CosineAnnealingLR(o, 6)),
    "AdamW": training(lambda p: nn.optim.AdamW(p, 0.1), lambda o: nn.optim.WarmupCosineLR(o, 1, 6)),
    "char tokenizer": tokenizer("char"),
    "word tokenizer": tokenizer("word"),
    "ConvNet": model(conv_net, wave(2, 1, 8), np.eye(2, dtype=np.float32)),
    "SignalClassifier": model(lambda: models.SignalClassifier(1, 8, 2, width=2), wave(2, 1, 8), np.arange(2)),
    "MiniTransformer": model(
        lambda: models.MiniTransformer(5, 3, 4, 2, 4, 1, backend="numpy"), IDS, IDS[::-1]
    ),
    "WindowTransformer": model(lambda: models.WindowTransformer(5, 3, 4, 2, 4), IDS, IDS[:, 0]),
}


def outcome(name, pickled):
    tn.seed(1)
    return [np.array(result) for result in SAMPLES[name][1](pickle.loads(pickled))]


if __name__ == "__main__":
    tn.seed(0)
    pickles = {name: pickle.dumps(make()) for name, (make, _) in SAMPLES.items()}
    FILE.write_bytes(pickle.dumps({name: (data, outcome(name, data)) for name, data in pickles.items()}))
