"""Generated kernels give what the CPU gives eagerly. These need real CuPy, on a GPU or an emulator."""

import functools

import numpy as np
import pytest

import tinygrad_nu as tn
from tests.compiler.graphs import assert_close, table_graph, tangled_graph, with_gradients
from tests.conftest import EMULATOR_GAPS
from tests.op_table import CASES
from tinygrad_nu import nn
from tinygrad_nu.compiler.cuda import kernels
from tinygrad_nu.models import MiniTransformer

widths = pytest.mark.parametrize("dtype", [np.float32, np.float64])
slow = pytest.mark.slow


@functools.cache
def build_with_nvrtc(cupy, code, options):
    cupy.cuda.compiler.compile_using_nvrtc(code, options, arch="75")


@pytest.fixture(autouse=True)
def nvrtc(real_cupy, monkeypatch):
    """NVRTC must accept every module that a test generates. It needs no GPU for that."""
    built, modules = real_cupy.RawModule, {}

    def noting(*, code, options):
        modules[code] = options
        return built(code=code, options=options)

    monkeypatch.setattr(real_cupy, "RawModule", noting)
    yield
    for code, options in modules.items():
        build_with_nvrtc(real_cupy, code, options)


def assert_has_kernels(step):
    assert step.backend == "cuda" and "__global__" in step.source()


def assert_agrees(function, arrays):
    with np.errstate(all="ignore"):
        expected = function(*map(tn.Value, arrays))
    compiled = tn.jit(function)
    got = compiled(*(tn.Value(x).to("cuda") for x in arrays))
    assert_has_kernels(compiled)
    assert list(got) == list(expected)
    for name in expected:
        assert_close(got[name], expected[name], name)
    return compiled


def trainer(make, device, method=nn.optim.Adam, **settings):
    tn.seed(0)
    model = make().to(device)
    optimizer = method(model.parameters(), **settings)

    def step(x, y):
        optimizer.zero_grad()
        scores = model(x)
        loss = nn.functional.cross_entropy(scores.reshape(-1, scores.shape[-1]), y.reshape(-1))
        loss.backward()
        optimizer.step()
        return loss

    return model, optimizer, step


@pytest.fixture
def counted():
    """What an action adds to the emulator's counts of launches and copies."""
    stats = pytest.importorskip("cpucupy").stats

    def count(action):
        before = dict(stats)
        action()
        return {name: stats[name] - before[name] for name in stats}

    return count


@pytest.mark.parametrize("where", ["cpu", "cuda"])
def test_a_step_makes_few_launches_and_copies(counted, rng, where):
    step = tn.jit(trainer(lambda: MiniTransformer(65), "cuda")[2])
    x, y = (tn.Value(ids).to(where) for ids in rng.integers(65, size=(2, 4, 32)))
    step(x, y), step(x, y)  # these two are traced
    counts = counted(lambda: step(x, y).item())
    products = step.source().count("// in cuBLAS")
    assert counts["d2h"] <= 2 and counts["h2d"] <= 3
    assert 0 < products <= 51 and counts["launches"] <= 90
    assert "// in CuPy" not in step.source()


@pytest.mark.parametrize("method", ["SGD", "RMSprop", "Adam", "AdamW"])
def test_an_eager_optimizer_does_not_wait_for_the_gpu(counted, method):
    model = nn.Linear(3, 2).to("cuda")
    optimizer = getattr(nn.optim, method)(model.parameters())
    model(np.ones(3)).sum().backward()
    assert counted(optimizer.step)["d2h"] == 0


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(3, 5, batch_first=True), nn.Linear(5, 4)

    def forward(self, x):
        states = self.lstm(x)[0].swapaxes(0, 1)
        return self.head(tn.scan(lambda total, h: (0.5 * total + h, h), states[0], states)[0])


def convolutional():
    return nn.Sequential(
        *(nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(8, 4, 3, stride=2, groups=2), nn.Flatten(), nn.Linear(36, 4)),
    )


def with_dropout():
    return nn.Sequential(nn.Linear(6, 40), nn.GELU(), nn.Dropout(0.3), nn.Linear(40, 4), nn.Dropout(0.1))


@pytest.mark.parametrize(
    ("make", "shape", "method", "settings"),
    [
        (lambda: MiniTransformer(65), (4, 32), nn.optim.Adam, {"eps": 1e-4}),
        (convolutional, (4, 8, 16, 16), nn.optim.SGD, {"momentum": 0.9, "lr": 0.01}),
        (Recurrent, (2, 6, 3), nn.optim.RMSprop, {"eps": 1e-4}),
        (with_dropout, (9, 6), nn.optim.AdamW, {"eps": 1e-4}),
    ],
    ids=["transformer", "convolutional", "recurrent", "dropout"],
)
def test_training_follows_the_cpu(make, shape, method, settings):
    def train(device, wrap):
        model, optimizer, step = trainer(make, device, method, **settings)
        step, rng, losses = wrap(step), np.random.default_rng(0), []
        for _ in range(4):
            if shape == (4, 32):
                losses.append(step(*rng.integers(65, size=(2, *shape))))
            else:
                losses.append(step(rng.normal(size=shape).astype(np.float32), rng.integers(4, size=shape[0])))
            optimizer.lr *= 0.5
        return step, [*losses, *map(tn.Value, model.state_dict().values())]

    (step, got), (_, expected) = train("cuda", tn.jit), train("cpu", lambda step: step)
    assert_has_kernels(step)
    for n, pair in enumerate(zip(got, expected, strict=True)):
        assert_close(*pair, str(n))


@widths
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=slow) for seed in range(1, 12))])
def test_tangled_graphs(seed, dtype):
    assert_agrees(*tangled_graph(seed, dtype))


def runs_on_cuda(case, dtype, sizes):
    """The emulator cannot solve or sort, and some ops refuse empty axes."""
    function, arrays = table_graph([case], np.random.default_rng(0), dtype, sizes)
    try:
        function(*map(tn.Value, arrays))
    except (ValueError, IndexError):
        return False
    try:
        function(*(tn.Value(x).to("cuda") for x in arrays))
    except Exception as error:
        if not EMULATOR_GAPS.search(str(error)):
            raise
        return False
    return True


@slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("part", range(12))
@pytest.mark.parametrize(
    ("dtype", "sizes"), [(np.float32, (2, 3, 5, 9, 17)), (np.float64, (1, 2, 3, 35)), (np.float32, (0,))]
)
def test_every_op(rng, part, dtype, sizes):
    cases = [case for case in CASES[part::12] if runs_on_cuda(case, dtype, sizes)]
    assert len(cases) > len(CASES) / 12 / 3
    assert_agrees(*table_graph(cases, rng, dtype, sizes))


@pytest.mark.parametrize("shape", [(3, 40_000), (5000, 3), (700, 70), (9, 600, 5)])
def test_long_reductions(shape, rng):
    def function(x):
        axes = [None, *range(x.ndim), (0, x.ndim - 1)]
        results = {f"{f.__name__} {a}": f(x, axis=a) for f in (tn.sum, tn.max) for a in axes}
        return results | {"argmin": x.argmin(0), "count": (x > 0).sum(-1), "any": tn.any(x > 3, axis=0)}

    step = assert_agrees(function, [rng.normal(size=shape).astype(np.float32)])
    assert "partial results" in step.source()


def test_the_counters_of_huge_tensors(rng, monkeypatch):
    def function(x):
        return {"reversed": x[::-1].T * 2, "sum": x.sum(), "max": x.max(0), "argmax": x.argmax(1)}

    monkeypatch.setattr(kernels, "LARGE", 0)
    source = assert_agrees(function, [rng.normal(size=(700, 70))]).source()
    assert "int64_t term" in source and "int out" not in source


def test_repeated_indices(rng):
    def function(x, index, counts):
        return {
            "set": x.at[index].set(x[:1] * np.arange(50.0)[:, None]),
            "set one": x.at[index[0]].set(1.0),
            "add": x.at[index].add(x[index]),
            **{str(t): counts.astype(t).at[index].add(counts.astype(t)[index]) for t in (np.int32, np.int64)},
        }

    assert_agrees(with_gradients(function), [rng.normal(size=(4, 3)), rng.integers(-4, 4, 50), np.arange(4)])


@widths
def test_nan_and_infinity_keep_their_meaning(dtype):
    def function(x, rows):
        names = "exp log log1p sqrt tanh sigmoid relu abs sign floor"
        results = {name: getattr(tn, name)(x) for name in names.split()}
        names = "divide maximum minimum power less floor_divide remainder"
        results |= {name: getattr(tn, name)(x[:, None], x) for name in names.split()}
        names = "max min argmax sum softmax logsumexp"
        results |= {name: getattr(tn, name)(rows, axis=-1) for name in names.split()}
        return results | {"no key": tn.masked_softmax(rows, np.zeros(20, bool))}

    x = np.array([0.0, -0.0, 1.0, -1.0, 0.1, -2.5, np.inf, -np.inf, np.nan, 7.0], dtype)
    assert_agrees(function, [x, np.tile(np.stack(np.meshgrid(x, x), axis=-1), 10)])


def test_integers_and_masks():
    def function(small, large, mask, x):
        results = [
            small + small, small * large, -small, large // 3, large % 3, large // small, abs(large), large**2,
            small.sum(), mask.sum(), mask.max(), large.mean(), large @ large, mask + mask, mask * x, mask,
            ~mask & (large > small), x.astype(np.int32), x.astype(bool), large * 2**62, x[None][:, :0],
        ]  # fmt: skip
        return {str(n): result for n, result in enumerate(results)}

    small, large = np.array([200, 3, 0, 255], np.uint8), np.array([-7, 5, 2**40, -1])
    assert_agrees(function, [small, large, large > 0, np.float32([-2.5, 0, 1.5, 9])])


@pytest.mark.parametrize("where", ["cpu", "cuda"])
@pytest.mark.parametrize("bad", [0, 1], ids=["id", "target"])
def test_a_bad_index_gives_the_eager_error_and_changes_nothing(rng, where, bad):
    model, _, eager = trainer(lambda: nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 5)), "cuda")
    step, batch = tn.jit(eager), rng.integers(5, size=(2, 6))

    def call(function):
        return function(*(tn.Value(ids).to(where) for ids in batch))

    call(step), call(step)
    before, batch[bad, 3] = model.state_dict(), 10**9
    with pytest.raises(IndexError, match="1000000000") as compiled_error:
        call(step)
    for name, array in model.state_dict().items():
        np.testing.assert_array_equal(array, before[name])
    with pytest.raises(IndexError) as eager_error:
        call(eager)
    assert str(compiled_error.value) == str(eager_error.value)
    batch[bad, 3] = 0
    assert np.isfinite(call(step).item())
    assert_has_kernels(step)


@pytest.mark.filterwarnings("ignore:.*changes Python state")
def test_each_op_and_result_keeps_its_device():
    seen = []

    @tn.op
    def doubled(x):
        seen.append(type(x).__module__)
        return 2 * x

    def function(x, scale):
        return doubled(doubled(x * x).to("cpu") + 1), scale + 1, x * scale, x

    step, x = tn.jit(function), tn.Value([1.0, 2.0]).to("cuda")
    results = step(x, tn.Value(3.0))
    assert_has_kernels(step)
    assert seen[-2:] == ["cupy", "numpy"]
    assert [(y.device, y.tolist()) for y in results] == [
        *(("cpu", [6, 18]), ("cpu", 4), ("cuda", [3, 6]), ("cuda", [1, 2]))
    ]


def test_float16_and_the_numpy_back_end_run_op_by_op():
    for dtype, backend in ((np.float16, "cuda"), (np.float32, "numpy")):
        step = tn.jit(lambda x: x * x + 1, backend=backend)
        assert step(tn.Value(np.array([2, 3], dtype)).to("cuda")).tolist() == [5, 10]
        assert step.backend == "cuda" and "def run" in step.source()
