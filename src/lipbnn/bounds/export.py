"""A predictor and its robustness properties as ONNX and VNN-LIB 1.0, which the verifiers of VNN-COMP read."""

from collections.abc import Sequence
from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from numpy import format_float_positional
from torch import Tensor, nn

from lipbnn.bounds.writing import IR_VERSION, OPSET, require_room
from lipbnn.errors import LipbnnError
from lipbnn.model.posterior import Ensemble
from lipbnn.model.predictive import log_predictive

NETWORK, INSTANCES = "network.onnx", "instances.csv"
TIMEOUT = 300
"""Seconds. The competition's list of instances has a column for it."""
FIXED_SHAPES = ("Reshape", "Expand", "Squeeze", "Slice", "Resize")
"""With one of these, torch's graph may hold the size of the batch that was traced, and so takes only one image."""


def require_exportable(folder: Path) -> None:
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise LipbnnError("Exporting needs ONNX. Install it with: pip install 'lipbnn[export]'")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise LipbnnError(f"{folder} is not an empty folder. Choose a new one.")


def write_properties(
    network: Any, images: Tensor, labels: Tensor, radii: Sequence[float], folder: Path
) -> pd.DataFrame:
    """`network` is an ONNX model whose largest output is the prediction."""
    images, classes = images.cpu(), network.graph.output[0].type.tensor_type.shape.dim[1].dim_value
    folder.mkdir(parents=True, exist_ok=True)
    (folder / NETWORK).write_bytes(network.SerializeToString())
    rows = [(f"image{index}_{radius!r}.vnnlib", index, radius) for radius in radii for index in range(len(images))]
    for name, index, radius in rows:
        (folder / name).write_text(_property(images[index], int(labels[index]), classes, radius), encoding="ascii")
    (folder / INSTANCES).write_text("".join(f"{NETWORK},{name},{TIMEOUT}\n" for name, *_ in rows), encoding="ascii")
    return pd.DataFrame(rows, columns=["property", "image", "epsilon"])


def by_torch(ensemble: Ensemble, of_logits: bool) -> Any:
    """An ONNX model of the draws' own operations, for a predictor that has no graph."""
    require_room(ensemble.weights.numel())
    module, image = _Scores(ensemble, of_logits).cpu().eval(), torch.zeros(1, *ensemble.network.shape)
    try:
        program = torch.onnx.export(
            module, (image,), input_names=["X"], output_names=["Y"], opset_version=OPSET, dynamo=True, verbose=False
        )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise LipbnnError(f"torch cannot write this module as ONNX: {cause}") from error
    assert program is not None
    graph = program.model.graph
    for node in graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, with this machine's paths.
        # torch flattens by a Reshape to the batch size that it traced.
        if node.op_type == "Reshape" and _is_flattened(node.inputs[0], node.outputs[0]):
            node.op_type = "Flatten"
            node.attributes.clear()
            node.resize_inputs(1)
    model = program.model_proto
    model.ir_version = IR_VERSION
    used = {name for node in model.graph.node for name in node.input}
    for unused in [tensor for tensor in model.graph.initializer if tensor.name not in used]:
        model.graph.initializer.remove(unused)
    del model.graph.value_info[:]
    if {node.op_type for node in model.graph.node}.isdisjoint(FIXED_SHAPES):
        for end in (*model.graph.input, *model.graph.output):
            end.type.tensor_type.shape.dim[0].dim_param = "batch"
    return model


def _is_flattened(before: Any, after: Any) -> bool:
    return bool(before.shape and after.shape and len(after.shape) == 2 and before.shape[0] == after.shape[0] == 1)


class _Scores(nn.Module):
    """Each draw has layers and weights of its own, as verifiers expect."""

    def __init__(self, ensemble: Ensemble, of_logits: bool) -> None:
        super().__init__()
        self.network, self.of_logits = deepcopy(ensemble.network), of_logits
        self.draws = nn.ModuleList(map(self._body_under, ensemble.weights))

    def _body_under(self, weights: Tensor) -> nn.Module:
        body = self.network.body
        replaced = {id(parameter): parameter for parameter in body.parameters()}
        for slot, part in zip(self.network.slots, self.network.unflatten(weights), strict=True):
            replaced[id(body.get_parameter(slot.name))] = nn.Parameter(part.clone())
        return deepcopy(body, dict(replaced))

    def forward(self, images: Tensor) -> Tensor:
        inputs = self.network.normalized(images)
        if self.network.takes_one_image:
            logits = [body(inputs.clone()) for body in self.draws]
        else:
            logits = [body(torch.cat([inputs, inputs]))[:1] for body in self.draws]
        if len(logits) == 1:
            return logits[0]
        return torch.stack(logits).mean(0) if self.of_logits else log_predictive(torch.stack(logits))


def _property(image: Tensor, label: int, classes: int, epsilon: float) -> str:
    """By the competition's convention, it describes a counterexample: `unsat` means that the image is safe."""
    pixels = image.flatten().double()
    lines = [f"; VNN-LIB 1.0. Label {label}, radius {epsilon!r}"]
    lines += [f"(declare-const X_{index} Real)" for index in range(len(pixels))]
    lines += [f"(declare-const Y_{index} Real)" for index in range(classes)]
    box = zip((pixels - epsilon).clamp(min=0).tolist(), (pixels + epsilon).clamp(max=1).tolist(), strict=True)
    for index, ends in enumerate(box):
        low, high = (format_float_positional(end, trim="0") for end in ends)  # SMT-LIB has no exponents.
        lines += [f"(assert (<= X_{index} {high}))", f"(assert (>= X_{index} {low}))"]
    rivals = [f"    (and (>= Y_{rival} Y_{label}))" for rival in range(classes) if rival != label]
    return "\n".join([*lines, "(assert (or", *rivals, "))", ""])
