import re

import onnx
import onnxruntime
import pytest
import torch

import lipbnn
from lipbnn import layout
from lipbnn.bounds.export import export
from lipbnn.data.prepared import Dataset, write_dataset
from lipbnn.errors import LipbnnError
from lipbnn.evaluation.job import evaluate_run
from lipbnn.inference.job import train_run
from lipbnn.model.noisy import own_noise
from lipbnn.model.stored import TrainedModel
from lipbnn.settings.evaluation import CertificateEvaluation
from lipbnn.settings.run import RunSettings

SHAPE = (1, 12, 12)
IMAGES, LABELS = torch.rand(2, *SHAPE, generator=torch.Generator().manual_seed(0)), torch.tensor([2, 0])


@pytest.fixture
def make_predictor(random_posterior):
    def make(model=None, average="logits"):
        posterior = random_posterior(model, SHAPE, scale=0.2, std=0.05)
        posterior.network.set_normalization(torch.tensor([0.3]), torch.tensor([0.6]))
        return TrainedModel(posterior, ("a", "b", "c")).predictor(samples=3, average=average)

    return make


@pytest.mark.parametrize(("model", "average"), [(None, "logits"), ("lenet-bn", "probabilities")])
def test_onnxruntime_predicts_as_the_predictor_does(make_predictor, tmp_path, model, average):
    predictor = make_predictor(model, average)
    listed = export(predictor, IMAGES, LABELS, [0.25, 1e-5], tmp_path)
    session = onnxruntime.InferenceSession(tmp_path / "network.onnx")
    for batch in (IMAGES[:1], IMAGES):
        (scores,) = session.run(None, {"X": batch.numpy()})
        torch.testing.assert_close(torch.from_numpy(scores).log_softmax(1), predictor(batch), atol=1e-4, rtol=1e-4)
    assert b"site-packages" not in (tmp_path / "network.onnx").read_bytes()
    stored = onnx.load(tmp_path / "network.onnx")
    onnx.checker.check_model(stored, full_check=True)
    assert stored.ir_version <= 9 and stored.opset_import[0].version <= 20  # The most that onnxruntime 1.17 reads.
    if model is None:
        assert {node.op_type for node in stored.graph.node} == {"Flatten", "Gemm", "Relu"}

    assert [line.split(",")[1] for line in (tmp_path / "instances.csv").read_text().split()] == list(listed["property"])
    for name, index, radius in listed.itertuples(index=False):
        text, pixels = (tmp_path / name).read_text(), IMAGES[index].flatten().double()
        for relation, ends in ((">=", pixels - radius), ("<=", pixels + radius)):
            found = re.findall(rf"\(assert \({relation} X_(\d+) (\d\.\d+)\)\)", text)
            assert [(int(pixel), float(end)) for pixel, end in found] == list(enumerate(ends.clamp(0, 1).tolist()))
        label = int(LABELS[index])
        assert re.findall(r">= Y_(\d) Y_(\d)", text) == [(str(k), str(label)) for k in range(3) if k != label]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"images": 255 * IMAGES}, r"in \[0, 1\]"),
        ({"images": IMAGES[0]}, "batch of images"),
        ({"labels": [1, 3]}, "label from 0 to 2"),
        ({"epsilon": -1}, "not negative"),
        ({"predictor": torch.nn.Flatten()}, "fixed draws"),
        ({}, "not an empty folder"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_overwritten(make_predictor, tmp_path, change, message):
    (tmp_path / "network.onnx").write_text("mine")
    given = {"predictor": make_predictor(), "images": IMAGES, "labels": LABELS, "epsilon": 0.1, "folder": tmp_path}
    with pytest.raises(LipbnnError, match=message):
        export(**given | change)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_a_module_with_noise_of_its_own_is_refused(tmp_path):
    module = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Flatten(), torch.nn.Linear(144, 3))
    predictor = TrainedModel(own_noise(module, IMAGES, 3, keep_dropout=True), ("a", "b", "c")).predictor(2)
    with pytest.raises(LipbnnError, match="draws its own noise"):
        export(predictor, IMAGES, LABELS, 0.1, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_runs_certificates_are_exported_with_their_draws_and_answers(blobs, tmp_path):
    run = RunSettings(source={"name": "blobs", "digest": "0"}, model={"widths": [6]}, training={"learning_rate": 0.05})
    data, folder = layout.data_file(tmp_path, run.source), layout.run_folder(tmp_path, run.name)
    images, labels = (part.numpy() for part in blobs())
    write_dataset(data, Dataset(images[3:], labels[3:], images[:3], labels[:3], "abc"), run.source)
    train_run(run, data, folder, "cpu")
    with pytest.raises(LipbnnError, match="no exact certificate"):
        lipbnn.export_certificates(folder, tmp_path / "out")

    evaluation = CertificateEvaluation(certificate={"exact": True, "samples": 2, "epsilon": [0.001, 1]})
    evaluate_run(evaluation, folder, data, layout.evaluation_file(tmp_path, run.name, "certificate-0"), "cpu")
    answers = lipbnn.export_certificates(folder, tmp_path / "out")
    assert list(answers["answer"]) == ["safe"] * 3 + ["broken"] * 3
    session = onnxruntime.InferenceSession(tmp_path / "out" / "certificate-0" / "network.onnx")
    assert [session.run(None, {"X": image[None]})[0].argmax() for image in images[:3]] == list(labels[:3])
