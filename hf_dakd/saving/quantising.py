"""Rewrite an exported encoder so that its table and transformer layers are int8."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .int8_grid import Grid

Rewrite = tuple[list[Any], dict[str, np.ndarray]]
CONTRIB = {"domain": "com.microsoft"}


def quantise(model: onnx.ModelProto, grids: dict[str, Grid], refined: Sequence[str]) -> onnx.ModelProto:
    """A layer whose name contains one of `refined` reads two bytes of each input, and the others one."""
    graph, by_weight = model.graph, {f"model.{name}.weight": name for name in grids}
    weights = {tensor.name: tensor for tensor in graph.initializer}
    nodes = []
    for node in graph.node:
        layer = next((by_weight[name] for name in node.input if name in by_weight), None)
        if layer is None:
            nodes.append(node)
            continue
        grid, two_bytes = grids[layer], any(part in layer for part in refined)
        steps, constants = _lookup(node, grid) if node.op_type == "Gather" else _linear(node, grid, two_bytes)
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


def _linear(node: Any, grid: Grid, two_bytes: bool) -> Rewrite:
    """Each token has a scale of its own, so that one token's outliers do not blur the others."""
    steps: list[Any] = [("Sub", [node.input[0], "centre"], "input" if grid.unsigned else "centred", {})]
    if not grid.unsigned:
        steps += [("Div", ["centred", "spread"], "input", {}), ("Abs", ["input"], "size", {})]
    steps += [
        ("ReduceMax", ["input" if grid.unsigned else "size", "axis"], "peak", {}),
        ("Div", ["input", "peak"], "unit", {}),
        ("QuantizeLinear", ["unit", "step", "zero"], "bytes", {}),
        ("MatMulIntegerToFloat", ["bytes", "codes", "step", "scales", "zero"], "product", CONTRIB),
    ]
    if two_bytes:
        # A second product, of what rounding lost, still costs less than half of one in float32.
        steps += [
            ("DequantizeLinear", ["bytes", "step", "zero"], "rounded", {}),
            ("Sub", ["unit", "rounded"], "lost", {}),
            ("QuantizeLinear", ["lost", "fine_step", "middle"], "fine_bytes", {}),
            ("MatMulIntegerToFloat", ["fine_bytes", "codes", "fine_step", "scales", "middle"], "correction", CONTRIB),
            ("Add", ["product", "correction"], "corrected", {}),
        ]
    steps += [("Mul", [steps[-1][2], "peak"], "scaled", {}), ("Add", ["scaled", "bias"], "result", {})]
    step = 1 / (255 if grid.unsigned else 127)
    return steps, {
        "centre": grid.centre,
        "spread": grid.spread,
        "axis": np.array([1]),
        "step": np.array(step, np.float32),
        "fine_step": np.array(step / 254, np.float32),
        "middle": np.array(128, np.uint8),
        "zero": np.array(0 if grid.unsigned else 128, np.uint8),
        "codes": np.ascontiguousarray(grid.codes.T),
        "scales": grid.scales[:, 0],
        "bias": grid.bias + (grid.weight * grid.centre).sum(1),
    }
