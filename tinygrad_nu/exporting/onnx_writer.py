"""A program as an ONNX model."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

import numpy as np
import onnx

from .. import __version__
from ..ir.expansion import Definition, expand
from ..ir.passes import evaluate, fold_constants, remove_dead_code
from ..ir.program import Program, Step
from ..ir.python_text import comment
from ..ir.scan_body import Body
from .onnx_formulas import formula
from .onnx_graph import FAR, OPSET, Graph, declare, names_read, needed_for
from .onnx_layers import as_layer
from .onnx_ops import RULES, apply_rule, has_rule
from .tracing import Exported, Paths, refusal

Shapes = Sequence[Sequence[int | str | None]]


def files(exported: Exported, name: str) -> dict[str, bytes]:
    return checked(as_model(as_graph(exported), exported, name))


def checked(model: onnx.ModelProto) -> dict[str, bytes]:
    contents = model.SerializeToString()
    onnx.checker.check_model(contents)
    return {".onnx": contents}


def as_graph(exported: Exported) -> Graph:
    inputs, outputs = exported.inputs, exported.outputs
    g = Graph([*inputs, *outputs])
    for x, name in zip(exported.program.inputs, inputs):
        g.bind(x, name)
    results = _write(g, exported.program)
    g.nodes = needed_for(results, g.nodes)
    read, makers = set(names_read(g.nodes)), {node.output[0]: node for node in g.nodes}
    for result, name in zip(results, outputs):
        if result in makers and result not in read and results.count(result) == 1:
            makers[result].output[0] = name
        else:
            g.nodes.append(onnx.helper.make_node("Identity", [result], [name], name))
    g.drop_unused_constants()
    return g


def as_model(g: Graph, exported: Exported, name: str, shapes: Shapes | None = None) -> onnx.ModelProto:
    """`shapes` are those of the inputs and then the outputs, if they are not the program's."""
    ends, count = [*exported.program.inputs, *exported.program.outputs], len(exported.inputs)
    names = [*exported.inputs, *exported.outputs]
    declared = [*map(declare, names, [x.dtype for x in ends], shapes or [x.shape for x in ends])]
    model = onnx.helper.make_model_gen_version(
        onnx.helper.make_graph(g.nodes, comment(name), declared[:count], declared[count:]),
        opset_imports=[onnx.helper.make_opsetid("", OPSET)],
        producer_name="tinygrad_nu",
        producer_version=__version__,
    )
    numbering = Paths()  # again, without the gaps that dropped nodes have left
    for node in model.graph.node:
        node.name = numbering.fresh(re.sub(r"_\d+$", "", node.name))
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, key) for key, x in g.constants.items())
    for key, text in exported.metadata.items():
        text = text if isinstance(text, str) else json.dumps(text, ensure_ascii=False)
        model.metadata_props.add(key=comment(key), value=text.encode(errors="backslashreplace").decode())
    return model


def _expanded(program: Program) -> Program:
    """A runtime's Sigmoid is right only to 1e-7 or so, which will not do under a logarithm."""
    logged = {step.inputs[0] for step in program.steps if step.kind in ("log", "log2", "log10")}

    def definition(step: Step) -> Definition | None:
        if has_rule(step) and not (step.kind == "sigmoid" and step.output in logged):
            return None
        return step.op.composition or formula(step.kind, step.output.dtype)

    return remove_dead_code(expand(program, definition))


def _write(g: Graph, program: Program) -> list[str]:
    """Add the program's nodes, and return the names of its outputs."""
    program = _expanded(program)
    scans = {}
    for step in program.steps:
        g.place, g.module, g.makers[step.output] = step.place, step.place.module, step
        if step.kind == "scan":
            scans[step.output] = _scan(g, step)
        elif step.kind == "scan_result":
            g.bind(step.output, scans[step.inputs[0]][step.options["number"]])
        else:
            g.bind(step.output, g.cast(_write_step(g, step, program), step.output.dtype))
    return [g.read(x) for x in program.outputs]


def _write_step(g: Graph, step: Step, program: Program) -> str:
    if 0 in step.output.shape:
        return g.constant(np.zeros(step.output.shape, step.output.dtype))
    if all(0 in x.shape for x in step.inputs):
        return g.constant(evaluate(step, [np.zeros(x.shape, x.dtype) for x in step.inputs]))
    if has_rule(step):
        return as_layer(g, step) or apply_rule(g, step)
    (result,) = fold_constants(remove_dead_code(program._replace(outputs=[step.output]))).outputs
    if result.constant is not None:  # it depends on the weights alone
        return g.constant(result.constant)
    if step.kind in RULES:
        raise refusal(step, "ONNX Runtime has it only in float32. Convert with .astype(np.float32)")
    raise refusal(step, "ONNX has no operator for it. Compute it outside, and pass the result in")


def _scan(g: Graph, step: Step) -> dict[int, str]:
    """The names of the scan's results, by their numbers."""
    body: Body = step.options["body"]
    count, module, operands = len(body.carried), g.module, [*map(g.read, step.inputs)]
    start, sliced, shared = (
        operands[:count],
        operands[count:][: len(body.sliced)],
        operands[count + len(body.sliced) :],
    )
    stacked = [n for n in dict.fromkeys(step.options["wanted"]) if n >= count]
    program, counter = body.program(stacked), [] if sliced else [g.range(0, body.length)]

    outer, tensors = g.nodes, g.tensors
    g.nodes, g.tensors = [], dict(zip(body.shared, shared))
    given = [
        declare(g.bind(x, g.fresh("given")), x.dtype, [None] * x.ndim) for x in (*body.carried, *body.sliced)
    ]
    given += [declare(g.fresh("step"), np.dtype(np.int64), []) for _ in counter]
    program = program._replace(outputs=program.outputs[len(stacked) :] + program.outputs[: len(stacked)])
    results = [g.node("Identity", name) for name in _write(g, program)]
    returned = [declare(name, x.dtype, [None] * x.ndim) for name, x in zip(results, program.outputs)]
    inner = onnx.helper.make_graph(needed_for(results, g.nodes), "step", given, returned)
    g.nodes, g.tensors, g.module = outer, tensors, module

    def in_order(rows: str) -> str:
        """Not every runtime has Scan's own directions."""
        return g.node("Slice", rows, [-1], [-FAR], [0], [-1]) if body.reverse else rows

    rows, dtypes = [*map(in_order, sliced), *counter], [x.dtype for x in program.outputs]
    names = g.several("Scan", start + rows, dtypes, body=inner, num_scan_inputs=len(rows))
    return dict(enumerate(names[:count])) | dict(zip(stacked, map(in_order, names[count:])))
