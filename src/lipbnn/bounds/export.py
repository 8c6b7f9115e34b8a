"""A predictor and its robustness properties as ONNX and VNN-LIB 1.0, which the verifiers of VNN-COMP read."""

import os
from contextlib import suppress
from copy import deepcopy
from importlib.util import find_spec
from math import isfinite
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from numpy import format_float_positional
from torch import Tensor, nn

from lipbnn.bounds.graph import Layer
from lipbnn.bounds.tracing import UnboundableError, graph_of
from lipbnn.errors import LipbnnError
from lipbnn.model.modes import draws_noise
from lipbnn.model.posterior import Ensemble
from lipbnn.model.predictive import log_predictive
from lipbnn.model.stored import Predictor

NETWORK, INSTANCES = "network.onnx", "instances.csv"
TIMEOUT = 300
"""Seconds. The competition's list of instances has a column for it."""
OPSET, IR_VERSION = 18, 8
"""The oldest that torch writes. Verifiers pin old releases of onnxruntime."""
FIXED_SHAPES = ("Reshape", "Expand", "Squeeze", "Slice", "Resize")
"""With one of these, the graph may hold the size of the batch that was traced, and so takes only one image."""
MOST_WEIGHTS = 5 * 10**8
"""An ONNX file holds under 2 GB."""


def export(
    predictor: Predictor,
    images: Tensor,
    labels: Tensor,
    epsilon: float | list[float],
    folder: str | os.PathLike[str],
) -> pd.DataFrame:
    """Write the network, and for each image and radius the property that its L∞ ball in [0, 1] keeps the label.

    The folder must be new or empty. Returns each property's file, image and radius.
    """
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise LipbnnError("Exporting needs ONNX. Install it with: pip install 'lipbnn[export]'")
    if not isinstance(predictor, Predictor):
        raise LipbnnError("Only fixed draws can be exported. Pass `lipbnn.load(run).predictor(samples=…)`.")
    folder, images, labels = Path(folder), torch.as_tensor(images).cpu(), torch.as_tensor(labels).cpu()
    radii = torch.tensor(epsilon, dtype=torch.float64).flatten().unique().tolist()
    predictor = deepcopy(predictor).cpu()
    classes = predictor(images[:1]).shape[1]
    if not ((images >= 0) & (images <= 1)).all():
        raise LipbnnError("The images should lie in [0, 1]. Any normalisation is part of the network.")
    if labels.shape != images.shape[:1] or not torch.isin(labels, torch.arange(classes)).all():
        raise LipbnnError(f"There should be one label from 0 to {classes - 1} for each of the {len(images)} images.")
    if not all(isfinite(radius) and radius >= 0 for radius in radii):
        raise LipbnnError(f"epsilon is {epsilon}, but a radius is a finite number, and not negative.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise LipbnnError(f"{folder} is not an empty folder. Choose a new one.")
    if not predictor.network.has_weights or draws_noise(predictor, images[:1]):
        raise LipbnnError(
            "The module draws its own noise, which no ONNX file can hold fixed. Import its means and deviations "
            "into a plain module instead."
        )

    network = _as_onnx(_scores(predictor, images.float()), images[:1].float())
    folder.mkdir(parents=True, exist_ok=True)
    (folder / NETWORK).write_bytes(network.SerializeToString())
    rows = [(f"image{index}_{radius!r}.vnnlib", index, radius) for radius in radii for index in range(len(images))]
    for name, index, radius in rows:
        (folder / name).write_text(_property(images[index], int(labels[index]), classes, radius), encoding="ascii")
    (folder / INSTANCES).write_text("".join(f"{NETWORK},{name},{TIMEOUT}\n" for name, *_ in rows), encoding="ascii")
    return pd.DataFrame(rows, columns=["property", "image", "epsilon"])


def _as_onnx(module: nn.Module, image: Tensor) -> Any:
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


def _scores(predictor: Predictor, images: Tensor) -> nn.Module:
    """A module whose largest output is the prediction, and whose log-softmax is the predictor's output."""
    ensemble = Ensemble(predictor.network, predictor.weights)
    of_logits = predictor.average == "logits" or len(ensemble) == 1
    with suppress(UnboundableError):
        graph = graph_of(ensemble, images)
        start, layers = graph.head()
        if of_logits and start is graph.image:
            return _side_by_side(layers).eval()
    _require_room(ensemble.weights.numel())
    return _Scores(ensemble, of_logits).eval()


class _Scores(nn.Module):
    """Each draw has layers and weights of its own, as verifiers expect."""

    def __init__(self, ensemble: Ensemble, of_logits: bool) -> None:
        super().__init__()
        self.network, self.of_logits = ensemble.network, of_logits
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


def _side_by_side(layers: list[Layer]) -> nn.Sequential:
    """The mean of the draws' logits as one fully connected network, the form that every verifier takes."""
    draws = len(layers[0].weight)
    first, *later = (layer.weight[0].numel() for layer in layers)
    _require_room(draws * first + draws**2 * sum(later))
    modules: list[nn.Module] = [nn.Flatten()]
    for index, (weights, biases, activation) in enumerate(layers):
        weight, bias = torch.block_diag(*weights.float()) if index else weights.flatten(0, 1), biases.flatten()
        if index == len(layers) - 1:
            weight, bias = weight.unflatten(0, (draws, -1)).mean(0), biases.mean(0)
        linear = nn.Linear(weight.shape[1], len(weight), device="meta")
        linear.weight, linear.bias = nn.Parameter(weight.float()), nn.Parameter(bias.float())
        modules += [linear, activation or nn.Identity()]
    return nn.Sequential(*modules)


def _require_room(weights: int) -> None:
    if weights > MOST_WEIGHTS:
        raise LipbnnError(f"The exported network would have {weights:.1e} weights, too many for ONNX. Use fewer draws.")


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
