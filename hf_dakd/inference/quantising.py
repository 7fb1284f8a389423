"""Rewrite an exported encoder so that its table and chosen layers are int8."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .int8_grid import Grid

Rewrite = tuple[list[Any], dict[str, np.ndarray]]


def quantise(model: onnx.ModelProto, grids: dict[str, Grid]) -> onnx.ModelProto:
    graph, by_weight = model.graph, {f"model.{name}.weight": grid for name, grid in grids.items()}
    weights = {tensor.name: tensor for tensor in graph.initializer}
    nodes = []
    for node in graph.node:
        grid = next((by_weight[name] for name in node.input if name in by_weight), None)
        if grid is None:
            nodes.append(node)
            continue
        steps, constants = (_lookup if node.op_type == "Gather" else _linear)(node, grid)
        output = node.output[0]
        inner = {name: f"{output}/{name}" for name in (*constants, *(result for _, _, result, _ in steps[:-1]))}
        weights |= {inner[name]: numpy_helper.from_array(array, inner[name]) for name, array in constants.items()}
        for operation, inputs, result, options in steps:
            names = [inner.get(name, name) for name in inputs]
            nodes.append(helper.make_node(operation, names, [inner.get(result, output)], **options))
    used = {name for node in nodes for name in node.input}
    kept = [tensor for name, tensor in weights.items() if name in used]
    return helper.make_model(
        helper.make_graph(nodes, graph.name, graph.input, graph.output, kept),
        ir_version=model.ir_version,
        opset_imports=[*model.opset_import, helper.make_opsetid("com.microsoft", 1)],
    )


def _lookup(node: Any, grid: Grid) -> Rewrite:
    ids = node.input[1]
    steps = [
        ("Gather", ["codes", ids], "rows", {}),
        ("Gather", ["scales", ids], "row_scales", {}),
        ("Cast", ["rows"], "floats", {"to": onnx.TensorProto.FLOAT}),
        ("Mul", ["floats", "row_scales"], "result", {}),
    ]
    return steps, {"codes": grid.codes, "scales": grid.scales}


def _linear(node: Any, grid: Grid) -> Rewrite:
    """Each token has a scale of its own, so that one token's outliers do not blur the others."""
    steps: list[Any] = [("Sub", [node.input[0], "centre"], "input" if grid.unsigned else "centred", {})]
    if not grid.unsigned:
        steps += [("Div", ["centred", "spread"], "input", {}), ("Abs", ["input"], "size", {})]
    steps += [
        ("ReduceMax", ["input" if grid.unsigned else "size", "axis"], "peak", {}),
        ("Div", ["input", "peak"], "unit", {}),
        ("QuantizeLinear", ["unit", "step", "zero"], "bytes", {}),
        ("MatMulIntegerToFloat", ["bytes", "codes", "step", "scales", "zero"], "product", {"domain": "com.microsoft"}),
        ("Mul", ["product", "peak"], "scaled", {}),
        ("Add", ["scaled", "bias"], "result", {}),
    ]
    return steps, {
        "centre": grid.centre,
        "spread": grid.spread,
        "axis": np.array([1]),
        "step": np.array(1 / (255 if grid.unsigned else 127), np.float32),
        "zero": np.array(0 if grid.unsigned else 128, np.uint8),
        "codes": np.ascontiguousarray(grid.codes.T),
        "scales": grid.scales[:, 0],
        "bias": grid.bias + (grid.weight * grid.centre).sum(1),
    }
