"""Runs the convolution, which is most of the network's work, in 8-bit integers.

The scales are fixed. onnxruntime's own dynamic quantisation takes them from each batch, which would
make a sentence's result depend on its neighbours.
"""

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

# Seven bits, because CPUs without VNNI overflow on sums of two full 8-bit products.
_LARGEST_WEIGHT = 63
_ZERO = 128


def with_integer_convolution(network: bytes, word_vectors: NDArray[np.float32]) -> bytes:
    """`word_vectors` are a sample, which sets the range of the inputs."""
    model = onnx.load_from_string(network)
    graph = model.graph
    place, product = next(
        (at, node) for at, node in enumerate(graph.node) if "convolution.weight" in node.input
    )
    windows, weights_name, bias = product.input
    stored = next(tensor for tensor in graph.initializer if tensor.name == weights_name)
    weights = numpy_helper.to_array(stored).T
    weight_steps = np.abs(weights).max(axis=0) / _LARGEST_WEIGHT
    step = np.float32(np.quantile(np.abs(word_vectors), 0.9999) / (_ZERO - 1))
    constants = {
        "integer_weights": np.round(weights / weight_steps).astype(np.int8),
        "input_step": np.array(step),
        "input_zero": np.array(_ZERO, np.uint8),
        "weight_steps": weight_steps.astype(np.float32),
    }
    nodes = [
        helper.make_node("QuantizeLinear", [windows, "input_step", "input_zero"], ["integers"]),
        helper.make_node(
            "MatMulIntegerToFloat",
            ["integers", "integer_weights", "input_step", "weight_steps", "input_zero", "", bias],
            list(product.output),
            domain="com.microsoft",
        ),
    ]
    graph.initializer.remove(stored)
    graph.initializer.extend(numpy_helper.from_array(v, name) for name, v in constants.items())
    del graph.node[place]
    for node in reversed(nodes):
        graph.node.insert(place, node)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return bytes(model.SerializeToString())
