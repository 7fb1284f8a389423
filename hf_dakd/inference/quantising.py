"""Rewrite an exported encoder to int8: its table, and its transformer layers."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

TABLE_LEVELS = 127
# With all 8 bits, products overflow on CPUs that have AVX2 but not VNNI.
LAYER_LEVELS = 63


def quantise_rows(matrix: np.ndarray, levels: int) -> tuple[np.ndarray, np.ndarray]:
    """Int8 codes and a scale for each row. Quantising their product again gives the same codes."""
    scales = np.maximum(np.abs(matrix).max(1, keepdims=True), 1e-12) / np.float32(levels)
    return np.rint(matrix / scales).astype(np.int8), scales.astype(np.float32)


def levels_of(weight: str, dimensions: int) -> int | None:
    """How finely the named weight is stored, or None if it stays float32."""
    if weight.endswith("stem.table.weight"):
        return TABLE_LEVELS
    return LAYER_LEVELS if "stem.layers." in weight and dimensions == 2 else None


def quantise(model: onnx.ModelProto, *, layers: bool) -> onnx.ModelProto:
    result = onnx.ModelProto()
    result.CopyFrom(model)
    graph = result.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    added = {"q/axis": np.array([1]), "q/step": np.array(1 / 127, np.float32), "q/zero": np.array(128, np.uint8)}
    nodes = []
    for node in graph.node:
        name = next((name for name in node.input if name in weights and levels_of(name, len(weights[name].dims))), "")
        if not name or (node.op_type == "Gemm" and not layers):
            nodes.append(node)
            continue
        codes, scales = quantise_rows(numpy_helper.to_array(weights[name]), levels_of(name, 2) or 0)
        if node.op_type == "Gemm":
            codes, scales = np.ascontiguousarray(codes.T), scales[:, 0]
        added |= {f"{name}/codes": codes, f"{name}/scales": scales}
        nodes += (_int8_linear if node.op_type == "Gemm" else _int8_lookup)(node, name)
    used = {name for node in nodes for name in node.input}
    tensors = [*weights.values(), *(numpy_helper.from_array(array, name) for name, array in added.items())]
    kept = [tensor for tensor in tensors if tensor.name in used]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, kept))
    result.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return result


def _int8_lookup(node: Any, weight: str) -> list[Any]:
    ids, output = node.input[1], node.output[0]
    return [
        helper.make_node("Gather", [f"{weight}/codes", ids], [f"{output}/codes"]),
        helper.make_node("Gather", [f"{weight}/scales", ids], [f"{output}/scales"]),
        helper.make_node("Cast", [f"{output}/codes"], [f"{output}/floats"], to=onnx.TensorProto.FLOAT),
        helper.make_node("Mul", [f"{output}/floats", f"{output}/scales"], [output]),
    ]


def _int8_linear(node: Any, weight: str) -> list[Any]:
    """Each token has its own scale, so that one token's outliers do not blur the others."""
    (tokens, _, bias), output = node.input, node.output[0]
    size, peak, unit, codes, product, scaled = (f"{output}/{step}" for step in range(6))
    operands = [codes, f"{weight}/codes", "q/step", f"{weight}/scales", "q/zero"]
    return [
        helper.make_node("Abs", [tokens], [size]),
        helper.make_node("ReduceMax", [size, "q/axis"], [peak]),
        helper.make_node("Div", [tokens, peak], [unit]),
        helper.make_node("QuantizeLinear", [unit, "q/step", "q/zero"], [codes]),
        helper.make_node("MatMulIntegerToFloat", operands, [product], domain="com.microsoft"),
        helper.make_node("Mul", [product, peak], [scaled]),
        helper.make_node("Add", [scaled, bias], [output]),
    ]
