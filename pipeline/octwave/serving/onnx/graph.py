"""From a chain to an ONNX graph with a free batch size, and free rows and columns."""

import operator
from collections.abc import Sequence
from contextlib import redirect_stderr
from io import StringIO
from textwrap import shorten
from typing import Any

import onnx
import torch
from onnx import helper
from onnxscript import FLOAT, INT64, ir, opset18

from octwave.phantom import simulate
from octwave.runtime.errors import InputError, one_line
from octwave.runtime.quiet import quiet
from octwave.serving.onnx.module import BScanModule
from octwave.serving.onnx.steps import Chain

INPUT, PIXEL_SIZE = "image", "pixel_mm"
_KNOWN_SIZE = "known_pixel_mm"
# PyTorch takes a coincidence of sizes for a rule. One more than a multiple of 16 needs padding at every
# level of the DTCWT, and in every network.
TRACED_SIZE = (145, 273)


def onnx_model(chain: Chain, classes: int) -> onnx.ModelProto:
    """The graph of one B-scan, run on each of a batch: no level, threshold or crop can mix two scans."""
    model = _one_bscan(chain)
    free = ["rows", "columns"]
    image = helper.make_tensor_value_info(INPUT, onnx.TensorProto.FLOAT, ["batch", 1, *free])
    shape: list[str | int] = ["batch", classes, *(free if chain.on_scan_grid else [])]
    name = "layers" if chain.gives_layers else "probabilities"
    shape = ["batch", 3, "columns"] if chain.gives_layers else shape
    nodes = [helper.make_node("Scan", [INPUT], [name], body=model.graph, num_scan_inputs=1)]
    inputs, outputs = [image], [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
    if chain.takes_pixel_size:
        pair = helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [2])
        inputs.append(helper.make_value_info(PIXEL_SIZE, helper.make_optional_type_proto(pair)))
        nodes = [*_pixel_size_or_zeros(pair), *nodes]
    model.graph.CopyFrom(helper.make_graph(nodes, "octwave", inputs, outputs))
    return model


def _pixel_size_or_zeros(pair: onnx.TypeProto) -> list[onnx.NodeProto]:
    """Nodes that stand in for the optional input, if it is left out."""
    nodes = {
        "then_branch": helper.make_node("OptionalGetElement", [PIXEL_SIZE], ["given_mm"]),
        "else_branch": helper.make_node("Constant", [], ["unknown_mm"], value_floats=[0.0, 0.0]),
    }
    branches: dict[str, Any] = {
        name: helper.make_graph([node], name, [], [helper.make_value_info(node.output[0], pair)])
        for name, node in nodes.items()
    }
    return [
        helper.make_node("OptionalHasElement", [PIXEL_SIZE], ["has_pixel_mm"]),
        helper.make_node("If", ["has_pixel_mm"], [_KNOWN_SIZE], **branches),
    ]


def _one_bscan(chain: Chain) -> onnx.ModelProto:
    """The traced module, with the indices that it finds joined to those that it is given."""
    model = _traced(chain)
    graph = model.graph
    while len(graph.outputs) > 1:
        graph.inputs.pop().replace_all_uses_with(graph.outputs.pop())
    graph.inputs.pop().name = _KNOWN_SIZE  # one for all B-scans, from the graph around this one
    graph.sort()
    # The exporter's notes hold stack traces, and so this machine's paths.
    for part in (graph, *graph.inputs, *graph.outputs, *graph.initializers.values(), *graph.all_nodes()):
        part.metadata_props.clear()  # type: ignore[attr-defined]
    # The traced shapes assume what held at the traced size, so a runtime should infer its own.
    graph.inputs[0].shape = graph.outputs[0].shape = None
    proto = ir.to_proto(model)
    proto.graph.ClearField("value_info")
    return proto


def _traced(chain: Chain) -> ir.Model:
    module, free = BScanModule(chain).eval(), torch.export.Dim.DYNAMIC
    bscan = torch.from_numpy(simulate(0, (1, *TRACED_SIZE)).pixels).float()
    try:
        # The exporter warns of its own internals, and prints a whole graph when it fails.
        with torch.no_grad(), quiet(), redirect_stderr(StringIO()):
            # This also fills the transforms' caches with real tensors.
            _, *found = module(bscan, unknown := torch.zeros(2), [])
            indices = [torch.arange(TRACED_SIZE[0]) for _ in found]
            sizes = ({1: free, 2: free}, None, [{0: free} for _ in indices])
            # The ONNX exporter's own tracing would lose track of a slice's size.
            program = torch.onnx.export(
                torch.export.export(module, (bscan, unknown, indices), dynamic_shapes=sizes),
                opset_version=opset18.version,
                custom_translation_table={
                    operator.floordiv: _floor_divide,
                    torch.ops.aten._upsample_bilinear2d_aa.default: _averaging_resize,
                },
                verbose=False,
            )
    except Exception as error:
        raise InputError(
            f"PyTorch cannot export this model's {type(chain.network).__name__} for scans of any size "
            f"({shorten(one_line(error), 200)}); run the model as a bundle, or train one with --image_size"
        ) from error
    assert program is not None
    return program.model


def _averaging_resize(images: FLOAT, size: Sequence[int], align_corners: bool, *_: float | None) -> FLOAT:
    """The exporter's own counts what lies beyond the edges, which PyTorch leaves out."""
    sizes: Any = opset18.Constant(value_ints=list(size))
    return opset18.Resize(
        images, None, None, sizes, antialias=1, axes=[2, 3], exclude_outside=1, mode="linear"
    )


def _floor_divide(size: INT64, by: INT64) -> INT64:
    """The exporter's own rounds towards zero, which is wrong for a negative term in a size."""
    return opset18.Div(opset18.Sub(size, opset18.Mod(size, by)), by)
