"""Hands a run's certificates to other verifiers: the very draws and images, beside lipbnn's answers."""

import os
from pathlib import Path

import pandas as pd
import torch

from lipbnn.bounds.export import export
from lipbnn.bounds.lipschitz.averages import mean_logits
from lipbnn.bounds.radius import label_lead
from lipbnn.errors import LipbnnError
from lipbnn.evaluation.certificate import fixed_draws
from lipbnn.evaluation.job import load_subject
from lipbnn.files import read_json
from lipbnn.layout import SETTINGS, data_file
from lipbnn.model.stored import Predictor
from lipbnn.settings.evaluation import CertificateEvaluation
from lipbnn.settings.run import RunSettings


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
        ensemble = fixed_draws(subject, subject.posterior.count(settings.samples))
        images, labels = subject.x_test[: settings.images], subject.y_test[: settings.images]
        columns = {entry["epsilon"]: entry["columns"] for entry in stored["per_image"]}
        margins = label_lead(mean_logits(ensemble, images), labels).cpu()
        if not margins.allclose(torch.tensor(columns[None]["logit_margin"]), rtol=1e-3, atol=1e-3):
            raise LipbnnError(
                f"The draws behind {file} cannot be made again here. Export them where they were certified, on "
                f"{stored['environment']['device']} with torch {stored['environment']['torch']}."
            )
        target = Path(folder) / file.stem
        found = export(Predictor(ensemble, "logits"), images, labels, list(settings.epsilon), target)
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
