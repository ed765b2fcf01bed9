"""Export to ONNX, and run the file in ONNX Runtime."""

import onnx
import pytest

import tinygrad_nu as tn
from tests.compiler.graphs import assert_close
from tinygrad_nu.support.pytrees import tree_leaves


def load(path):
    """The file as a function from arrays to a list of arrays. It has passed the strictest check."""
    onnx.checker.check_model(path, full_check=True)
    onnxruntime = pytest.importorskip("onnxruntime", reason="ONNX Runtime has no wheels for this Python yet")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(path, options)
    names = [x.name for x in session.get_inputs()]
    return lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True)))


def assert_runs_like(f, run, arrays):
    expected = tree_leaves(f(*map(tn.Value, arrays)))
    for n, (got, wanted) in enumerate(zip(run(*arrays), expected, strict=True)):
        assert_close(tn.Value(got), wanted, f"output {n}")


def assert_exports(f, path, examples, others):
    tn.export(f, path, *examples)
    assert_runs_like(f, load(path), others)
