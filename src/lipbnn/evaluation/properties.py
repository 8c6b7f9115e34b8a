"""Hands a model, or a run's certificates with their very draws and lipbnn's answers, to other verifiers."""

import os
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor

from lipbnn.bounds.export import by_torch, require_exportable, write_properties
from lipbnn.bounds.lipschitz.averages import mean_logits
from lipbnn.bounds.radius import label_lead
from lipbnn.bounds.tracing import UnboundableError, graph_of
from lipbnn.bounds.writing import as_onnx
from lipbnn.errors import LipbnnError
from lipbnn.evaluation.arguments import Array, Labels, Model, Radii, checked_radii, user_call
from lipbnn.evaluation.certify import traceable, unit_inputs
from lipbnn.evaluation.job import load_subject
from lipbnn.files import read_json
from lipbnn.layout import SETTINGS, data_file
from lipbnn.model.modes import draws_noise
from lipbnn.model.noisy import Seeded
from lipbnn.model.posterior import Ensemble, Posterior
from lipbnn.model.seeding import generator
from lipbnn.model.stored import Predictor
from lipbnn.settings.evaluation import CertificateEvaluation
from lipbnn.settings.run import RunSettings


def export(
    predictor: Model, images: Array, labels: Labels, epsilon: Radii, folder: str | os.PathLike[str]
) -> pd.DataFrame:
    """Write the network, and for each image and radius the property that its L∞ ball in [0, 1] keeps the label.

    Args:
        predictor: A `predictor` of what `load` returns, or one module or function that `certify` takes.
        folder: New or empty.

    Returns:
        Each property's file, image and radius.
    """
    of_logits, network = not isinstance(predictor, Predictor) or predictor.average == "logits", None
    with user_call():
        inputs = unit_inputs(images, labels)
        radii, _ = checked_radii(epsilon, "inf", inputs)
        with traceable(predictor, inputs) as (posterior, moved):
            ensemble = _fixed(predictor, posterior, moved.images)
            require_exportable(Path(folder))
            try:
                if of_logits or len(ensemble) == 1:
                    network = as_onnx(graph_of(ensemble, moved.images, leads_only=True), inputs.given.shape[1:])
            except UnboundableError:
                if not ensemble.network.has_weights:  # torch can write only a run's network.
                    raise
    # torch's exporter fails under the precision that `user_call` sets.
    return write_properties(network or by_torch(ensemble, of_logits), inputs.given, inputs.labels, radii, Path(folder))


def _fixed(predictor: Model, posterior: Posterior, images: Tensor) -> Ensemble:
    ensemble = posterior.draw(posterior.size or 1, generator(0, "export", device=images.device))
    if isinstance(posterior.network.body, Seeded) or draws_noise(ensemble.mean_logits, images[:1]):
        raise LipbnnError(
            "The module draws its own noise, which no ONNX file can hold fixed. Switch off its dropout with `eval()`, "
            "or import its means and deviations into a plain module."
        )
    if posterior.size != 1 and not isinstance(predictor, Predictor):
        raise LipbnnError(
            "Only one network or fixed draws can be exported. Pass one module, or "
            "`lipbnn.load(run).predictor(samples=…)`."
        )
    return ensemble


def export_certificates(run_folder: str | os.PathLike[str], folder: str | os.PathLike[str]) -> pd.DataFrame:
    """`export` each exact certificate of a run to a subfolder, with an `answers.csv`. Returns all answers."""
    run_folder, answers = Path(run_folder).resolve(), []
    data = data_file(run_folder.parents[1], RunSettings(**read_json(run_folder / SETTINGS)["run"]).source)
    for file in sorted(run_folder.glob("evaluations/certificate-*.json")):
        stored = read_json(file)
        evaluation = CertificateEvaluation(**stored["settings"])
        if not (settings := evaluation.certificate).exact or settings.norm != "inf":  # VNN-LIB has only boxes.
            continue
        # Each kind of device has its own random numbers.
        device = torch.device(
            "cuda" if stored["environment"]["device"] != "cpu" and torch.cuda.is_available() else "cpu"
        )
        subject = load_subject(run_folder, data, evaluation.test_size, device)
        ensemble = subject.fixed_draws(settings.samples)
        images, labels = subject.x_test[: settings.images], subject.y_test[: settings.images]
        columns = {entry["epsilon"]: entry["columns"] for entry in stored["per_image"]}
        margins = label_lead(mean_logits(ensemble, images), labels).cpu()
        if not margins.allclose(torch.tensor(columns[None]["logit_margin"]), rtol=1e-3, atol=1e-3):
            raise LipbnnError(
                f"The draws behind {file} cannot be made again here. Export them where they were certified, on "
                f"{stored['environment']['device']} with torch {stored['environment']['torch']}."
            )
        target = Path(folder) / file.stem
        require_exportable(target)
        with user_call():
            network = as_onnx(graph_of(ensemble, images, leads_only=True), images.shape[1:])
        found = write_properties(network, images, labels, settings.epsilon, target)
        found["answer"] = [
            "safe"
            if columns[radius]["certified"][image]
            else "broken"
            if columns[radius]["broken"][image]
            else "undecided"
            for image, radius in zip(found["image"], found["epsilon"], strict=True)
        ]
        found.to_csv(target / "answers.csv", index=False)
        answers.append(found.assign(folder=file.stem))
    if not answers:
        raise LipbnnError(f"{run_folder} has no exact certificate in L∞. Run it with `certificate: {{exact: true}}`.")
    return pd.concat(answers, ignore_index=True)
