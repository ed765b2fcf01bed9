"""Each pass on ops alone, on a function small enough to work out by hand."""

import numpy as np

import tinygrad_nu as tn
from tinygrad_nu.compiler.frontend.tracing import trace
from tinygrad_nu.ir import passes
from tinygrad_nu.ir.expansion import expand


def traced(function, *shapes):
    arguments = [tn.Value(np.ones(shape, np.float32)) for shape in shapes]
    return trace(lambda: function(*arguments), arguments, [])


def kinds(program):
    return [step.op.name for step in program.steps]


def test_dead_code():
    program = traced(lambda x: (tn.exp(x), tn.sin(x))[1], 3).program
    assert (kinds(program), kinds(passes.remove_dead_code(program))) == (["exp", "sin"], ["sin"])


def test_copies():
    program = traced(lambda x: tn.exp(x.detach().reshape(3, 2).reshape(6)), 6).program
    assert kinds(passes.remove_dead_code(passes.remove_copies(program))) == ["exp"]


def test_constants():
    program = passes.fold_constants(traced(lambda x: x * tn.sqrt(np.float32([4, 9])), 2).program)
    assert (kinds(program), program.steps[0].inputs[1].constant.tolist()) == (["multiply"], [2, 3])


def test_common_subexpressions():
    program = traced(lambda x: x * 2 + x * 2 + x * 3, 2).program
    assert kinds(passes.eliminate_common_subexpressions(program)) == ["multiply", "add", "multiply", "add"]


def test_expansion():
    program = expand(traced(lambda x: tn.relu(x).mean(), 2).program, lambda step: step.op.composition)
    assert kinds(program) == ["maximum", "sum", "divide"]
