"""ONNX files: their operators and names, an open batch size, and hard cases."""

import json

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tests.export.runtime import assert_exports, assert_runs_like, load
from tests.nn import layer_table
from tinygrad_nu import models, nn, ops
from tinygrad_nu.exporting import ExportError

slow = pytest.mark.slow


@pytest.fixture
def path(tmp_path):
    return tmp_path / "net.onnx"


def floats(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def operators(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def test_layers_become_standard_operators_under_their_paths(path):
    model = nn.Sequential(
        nn.Conv2d(2, 4, 3, padding=1, groups=2), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2),
        nn.AvgPool2d(2), nn.Flatten(), nn.LayerNorm(16), nn.GELU(), nn.Linear(16, 3), nn.Softmax(-1),
    ).eval()  # fmt: skip
    assert_exports(model, path, [floats(3, 2, 8, 8)], [floats(3, 2, 8, 8, seed=1)])
    assert operators(path) == [
        "Conv", "BatchNormalization", "Relu", "MaxPool", "AveragePool", "Reshape", "LayerNormalization",
        "Gelu", "Gemm", "Softmax",
    ]  # fmt: skip
    graph = onnx.load(path).graph
    assert (graph.node[0].name, graph.node[0].input[1:]) == ("Sequential.0/Conv", ["0.weight", "0.bias"])


def test_a_recurrent_layer_is_one_scan_with_a_gradient(path):
    lstm = nn.LSTM(3, 4, bidirectional=True)
    saliency = tn.grad(lambda x: (lstm(x)[0] ** 2).sum())
    assert_exports(saliency, path, [floats(9, 2, 3)], [floats(9, 2, 3, seed=1)])
    assert operators(path).count("Scan") == 4


def nested(x):
    def step(total, row):
        return tn.scan(lambda c, _: (tn.tanh(c + row * x[0]), None), total, length=6)[0], total.sum()

    return tn.scan(step, x[1], x, reverse=True)


EDGES = np.array([-np.inf, -1e30, -2.5, -1, -1e-12, -0.0, 0, 1e-12, 0.5, 1, 3, 1e30, np.inf], np.float32)
ROWS, MASK = np.array([[0], [-2]]), np.array([True, False, True])
X, SPECIAL = floats(2, 3, 4, 5), 77


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (nested, floats(7, 3)),
        (tn.vmap(tn.grad(lambda x: tn.remat(tn.tanh)(x @ x).sum())), floats(4, 3, 3)),
        (lambda x: (x, x, tn.Value(2.0), (y := x + 1), y, y * 2), X),
        (lambda x: (x[:, ROWS, [1, 2]], x[ROWS, :, [1, 2]], x[1, ..., ROWS], x[:, 0, None, ROWS]), X),
        (lambda x: (x[:, MASK], x[..., ::-2, None, -9:3], x[:, MASK, 1], x[np.ones((2, 3), bool)]), X),
        (lambda x: (x.at[x > 0].set(0), x.at[:, [0, 0], 1].add(x[:, :2, 0]), x.at[[1, 1]].set(x)), X),
        (lambda x: (x // 3, x % -3, x / 2, x**2, -x, x.sum(), x.mean(), tn.relu(x)), np.arange(-7, 8)),
        (lambda x: (x + x, x * 200, x.max(), x > 3, tn.exp(x), x.cumsum()), np.arange(9, dtype=np.uint8)),
        (lambda x: (x + x[::-1], x.sum(), x.any(), tn.where(x, ~x, x), x == x[0], x.argmax()), MASK),
        (lambda x: (x * 2, x[0].T, x.max(), tn.concatenate([x, x])), X.astype(np.float16)),
        (lambda x: (tn.softmax(y := tn.where(MASK[:, None], x, -np.inf)), tn.log_softmax(y)), X[0, :, 0]),
        (lambda x: tn.log(tn.sigmoid(x * 10)), X),
        (lambda x: x @ tn.linalg.inv(tn.Value(np.eye(5, dtype=np.float32)) * 2), X),
    ],
)
def test_hard_cases(path, f, x):
    assert_exports(f, path, [np.zeros_like(x)], [x])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "name", ["log1p", "expm1", "cbrt", "exp2", "trunc", "hypot", "arctan2", "floor_divide", "remainder"]
)
def test_formulas_keep_their_relative_accuracy_at_the_edges(path, name):
    f = getattr(np, name)
    arrays = [EDGES, EDGES[:, None]][: f.nin]
    tn.export(f, path, *map(np.ones_like, arrays))
    assert_allclose(load(path)(*arrays)[0], f(*arrays), rtol=1e-5)


@pytest.mark.parametrize("f", [nn.Embedding(4, 2), lambda ids: ops.one_hot(ids, 4)])
@pytest.mark.parametrize("bad", [-1, 4])
def test_a_bad_id_is_an_error_in_the_runtime_too(path, f, bad):
    tn.export(f, path, np.array([0, 3]))
    with pytest.raises(Exception, match="out of data bounds"):
        load(path)(np.array([0, bad]))


def test_names_and_labels_stay_text(path):
    labels = ["বাংলা", '"]\n*/', "\udc80"]
    tn.export(lambda x: {"a b\n\udc80": x + 1}, path, X, metadata={"labels": labels, "note": "é"})
    model = onnx.load(path)
    texts = {entry.key: entry.value for entry in model.metadata_props}
    assert (json.loads(texts["labels"]), texts["note"]) == (labels, "é")
    assert model.graph.output[0].name == r"a b\n\udc80"


def test_a_failed_export_keeps_the_old_file(path):
    path.write_bytes(b"old")
    with pytest.raises(ExportError, match=r"test_onnx.py:\d+: inv cannot be exported: ONNX has no"):
        tn.export(lambda x: tn.linalg.inv(x), path, np.eye(3))
    assert path.read_bytes() == b"old" and list(path.parent.iterdir()) == [path]


def ids(*shape, seed=0):
    return np.random.default_rng(seed).integers(5, size=shape)


@pytest.mark.parametrize(
    ("build", "draw", "shape"),
    [
        (lambda: models.SignalClassifier(2, 16, 3, width=4).eval(), floats, (2, 16)),
        (lambda: lambda x: x[np.arange(len(x)), x.argmax(1)] / len(x) + np.ones(len(x)), floats, (3,)),
        (lambda: lambda x: (x.reshape(-1), x.mean(0), x @ x.T), floats, (3,)),
        pytest.param(lambda: nn.LSTM(3, 4, batch_first=True, bidirectional=True), floats, (6, 3), marks=slow),
        pytest.param(lambda: models.MiniTransformer(5, 4, 8, 2, 16).eval(), ids, (4,), marks=slow),
        pytest.param(
            lambda: tn.grad(lambda x: nn.functional.conv1d(x, X[:, :2, 0]).std()), floats, (2, 8), marks=slow
        ),
    ],
)
def test_an_open_batch(path, build, draw, shape):
    tn.export(f := build(), path, draw(1, *shape), open_batch=True)
    assert onnx.load(path).graph.input[0].type.tensor_type.shape.dim[0].dim_param == "batch"
    run = load(path)
    for size in (1, 3, 40):
        assert_runs_like(f, run, [draw(size, *shape, seed=size)])


@slow
@pytest.mark.parametrize("case", layer_table.CASES, ids=lambda case: case.name)
def test_every_layer_is_right_for_any_batch_or_says_no(path, case):
    layer, examples = case.build(np.float32).eval(), case.inputs(np.float32)
    try:
        tn.export(layer, path, *examples, open_batch=True)
    except ExportError as error:
        assert "cannot leave the batch size open" in str(error)
        pytest.skip(str(error))
    others = [x[np.arange(7) % len(x)] if x.ndim else x for x in case.inputs(np.float32, 1)]
    assert_runs_like(layer, load(path), others)


@pytest.mark.parametrize(
    ("f", "reason"),
    [
        (lambda x: x.reshape(4, 3), "a batch of 11 fails"),
        (lambda x: tn.stack([row.sum() for row in x]), r"the ops depend on it, from test_onnx.py:\d+"),
        (lambda x: x * len(x) ** -0.5, r"a constant at test_onnx.py:\d+ does not grow"),
        (lambda x: x[: len(x) // 2], "does not grow"),
        (lambda x: x[::2].reshape(-1), "does not grow"),
        (lambda x: x.squeeze(), r"a result is float32\[3\] for a batch of 1"),
        (lambda x: x * 2 if len(x) == 1 else x * 3, "something else for a batch of 1 "),
        (lambda x: x * 2 if len(x) == 4 else x * 3, "something else for a batch of 4 "),
        (lambda x: x * 2 if len(x) % 2 else x * 3, "something else for a batch of 2 "),
        (lambda x: x[:100].reshape(-1), "something else for a batch of 65536"),
        (lambda x: tn.clip(x, -1, 1) if len(x) == 1 else x, "something else for a batch of 1 "),
        (lambda x: x if len(x) == 1 else x - x.min(0), "something else for a batch of 1 "),
        (lambda x: x.T.reshape(-1) if len(x) == 2 else x.reshape(-1), "something else for a batch of 2 "),
        (lambda x: x * 2 if len(x) % 8 == 0 else x, "something else for a batch of 8 "),
        (lambda x: x * 2 if len(x) == SPECIAL else x, "something else for a batch of 77 "),
        (lambda x: x * 2 if len(x) == x.shape[-1] else x, "something else for a batch of 3 "),
        (lambda x: x / min(len(x), 1024), "something else for a batch of 1025 "),
        (lambda x: tn.concatenate([x[i : i + 1024] for i in range(0, len(x), 1024)]), "something else"),
    ],
)
def test_a_batch_that_cannot_be_open(path, f, reason):
    with pytest.raises(ExportError, match=f"cannot leave the batch size open, since .*{reason}"):
        tn.export(f, path, np.zeros((4, 3), np.float32), open_batch=True)
    assert not path.exists()


def test_a_branch_is_seen_on_large_inputs_too(path):
    with pytest.raises(ExportError, match="something else for a batch of 33 "):
        tn.export(lambda x: x * 2 if len(x) > 32 else x, path, floats(1, 3, 512, 512), open_batch=True)


@pytest.mark.parametrize(
    "f",
    [
        *(np.less, np.greater_equal, np.equal, np.maximum, np.minimum, np.floor_divide, np.remainder),
        *(lambda a, b: a.max(), lambda a, b: a.min(), lambda a, b: a.argmax(), lambda a, b: tn.sort(a)),
        *(lambda a, b: abs(a), lambda a, b: np.sign(a), lambda a, b: a > 3),
    ],
)
def test_uint64_past_the_largest_int64(path, f):
    a = np.array([5, 2**63, 2**64 - 1, 2**63 - 1, 1, 2**32 - 1, 2**31, 2**63 + 1], np.uint64)
    tn.export(lambda a, b: f(a, b), path, a, a)
    assert load(path)(a, a[::-1].copy())[0].tolist() == f(tn.Value(a), tn.Value(a[::-1])).numpy().tolist()


@pytest.mark.hub
def test_distilgpt2(path):
    model, tokenizer = models.from_pretrained("distilbert/distilgpt2")
    tokens = np.array([tokenizer.encode("The quick brown fox jumps over the lazy dog")])
    tn.export(model, path, np.zeros_like(tokens), open_batch=True)
    tokens = np.concatenate([tokens, tokens[:, ::-1], tokens + 1])
    assert_allclose(load(path)(tokens)[0], model.eval()(tokens).numpy(), atol=2e-3)
