import re
import subprocess
import sys
from importlib.util import find_spec

import onnx
import onnxruntime
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from torch import nn

import lipbnn
from lipbnn import export, layout
from lipbnn.bounds.ball import Ball
from lipbnn.bounds.exact.search import decide
from lipbnn.bounds.tracing import graph_of
from lipbnn.data.prepared import Dataset, write_dataset
from lipbnn.errors import LipbnnError
from lipbnn.evaluation.job import evaluate_run
from lipbnn.inference.job import train_run
from lipbnn.model.noisy import own_noise
from lipbnn.model.stored import Predictor, TrainedModel
from lipbnn.settings.evaluation import CertificateEvaluation
from lipbnn.settings.run import RunSettings
from tests.bounds.random_modules import Residual, Steps, as_ensemble, random_module

READABLE = {"Conv", "Gemm", "Add", "BatchNormalization", "MaxPool", "Flatten", "Reshape", "Transpose"}
READABLE |= {"Relu", "LeakyRelu", "Elu", "Tanh", "Sigmoid"}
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
        ({"images": IMAGES[..., 1:]}, r"takes images \[1, 12, 12\]"),
        ({"labels": [1, 3]}, "has 3 classes"),
        ({"epsilon": -1}, "epsilon should"),
        ({"predictor": [nn.Sequential(nn.Flatten(), nn.Linear(144, 3))] * 2}, "fixed draws"),
        ({}, "not an empty folder"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_overwritten(make_predictor, tmp_path, change, message):
    (tmp_path / "network.onnx").write_text("mine")
    arguments = {"predictor": make_predictor(), "images": IMAGES, "labels": LABELS, "epsilon": 0.1, "folder": tmp_path}
    with pytest.raises(LipbnnError, match=message):
        export(**arguments | change)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_a_module_with_noise_of_its_own_is_refused(tmp_path):
    module = nn.Sequential(nn.Dropout(), nn.Flatten(), nn.Linear(144, 3))
    predictor = TrainedModel(own_noise(module, IMAGES, 3, keep_dropout=True), ("a", "b", "c")).predictor(2)
    with pytest.raises(LipbnnError, match="draws its own noise"):
        export(predictor, IMAGES, LABELS, 0.1, tmp_path / "out")
    with pytest.raises(LipbnnError, match="draws its own noise"):
        export(module.train(), IMAGES, LABELS, 0.1, tmp_path / "out")
    with pytest.raises(LipbnnError, match="`gelu`"):
        export(nn.Sequential(nn.GELU(), module).eval(), IMAGES, LABELS, 0.1, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@given(st.integers(0, 10**6), st.integers(1, 3))
@example(112965, 1)  # A pooling that only skips rows.
def test_any_graph_is_written_in_operations_that_verifiers_read(tmp_path_factory, seed, draws):
    module, shape = random_module(seed)
    predictor, folder = Predictor(as_ensemble(module, shape, draws, seed), "logits"), tmp_path_factory.mktemp("out")
    images = torch.rand(3, *shape, generator=torch.Generator().manual_seed(seed))
    export(predictor, images, [0, 1, 2], 0.1, folder)
    stored = onnx.load(folder / "network.onnx")
    onnx.checker.check_model(stored, full_check=True)
    assert {node.op_type for node in stored.graph.node} <= READABLE
    options = [option for node in stored.graph.node for option in node.attribute]
    assert all({*option.ints, option.i} <= {0, 1} for option in options if option.name in ("dilations", "group"))
    (scores,) = onnxruntime.InferenceSession(folder / "network.onnx").run(None, {"X": images.numpy()})
    torch.testing.assert_close(torch.from_numpy(scores).log_softmax(1), predictor(images), atol=1e-4, rtol=1e-4)


def shortcut(x):
    return nn.functional.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, 1, 0))


@pytest.mark.skipif(not find_spec("maraboupy"), reason="Marabou has no build for this Python.")
@pytest.mark.parametrize(
    ("make", "draws"),
    [
        (lambda: [nn.Conv2d(1, 2, 2), nn.ReLU(), nn.Conv2d(2, 2, 2, 2, 1, dilation=2, groups=2)], 2),
        (lambda: [nn.Conv2d(1, 2, 2, padding=1), nn.ReLU(), nn.MaxPool2d(3, 2)], 1),
        (lambda: [nn.BatchNorm2d(1), nn.Conv2d(1, 2, 3, 2, 1), nn.MaxPool2d(2, padding=1)], 1),
        (lambda: [nn.Conv2d(1, 2, 2), nn.ReLU(), nn.BatchNorm2d(2), nn.AvgPool2d(2, 1)], 1),
        (lambda: [nn.Conv2d(1, 1, 3, 1, 1, padding_mode="reflect"), nn.LeakyReLU(0.2), nn.AdaptiveAvgPool2d(3)], 1),
        (lambda: [Residual(Steps(nn.Conv2d(1, 2, 3, 2, 1), nn.ReLU()), Steps(shortcut), torch.add), nn.ReLU()], 1),
    ],
    ids=["convolutions", "max", "padded max", "average", "reflected", "residual"],
)
def test_marabou_agrees_on_both_sides_of_the_boundary(tmp_path, make, draws):
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(1)
        trunk, image = Steps(*make(), nn.Flatten()).eval(), torch.rand(1, 1, 4, 4)
        module = Steps(trunk, nn.Linear(trunk(image).shape[1], 3)).eval()
        for parameter in module.parameters():
            parameter.normal_(0.1, 1)
    ensemble = as_ensemble(module, (1, 4, 4), draws)
    slopes = torch.autograd.functional.jacobian(ensemble.mean_logits, image)[0]
    lead = 0.095 * (slopes[0] - slopes[1]).abs().sum()  # The boundary is near that radius, which bisection skips.
    ensemble.weights[:, -3:] += torch.tensor([lead, 0, 0]) - ensemble.mean_logits(image)[0]
    predictor, label = Predictor(ensemble, "logits"), torch.tensor([0])
    graph, radii = graph_of(ensemble, image), [0, 0.32]
    for _ in range(5):
        middle = sum(radii) / 2
        radii[decide(graph, ensemble, Ball.around(image, middle), label[0], 2000).answer != "safe"] = middle
    ours = lipbnn.certify(predictor, image, label, radii, progress=False)["answer"].tolist()
    theirs = []
    for name in export(predictor, image, label, radii, tmp_path)["property"]:
        # In a process of its own, since one query can leave a state behind on which the next crashes.
        command = sys.executable, "-m", "maraboupy", tmp_path / "network.onnx", tmp_path / name, "--verbosity=0"
        theirs += re.findall("^(?:un)?sat$", subprocess.check_output(command, text=True), re.MULTILINE)
    assert (ours, theirs) == (["safe", "broken"], ["unsat", "sat"])


def test_a_module_is_exported_in_the_shape_that_it_takes(tmp_path):
    module, rows = nn.Sequential(nn.Linear(12, 5), nn.ReLU(), nn.Linear(5, 3), nn.LogSoftmax(1)), IMAGES[:, 0, 0]
    export(module, rows, LABELS, "8/255", tmp_path)
    (scores,) = onnxruntime.InferenceSession(tmp_path / "network.onnx").run(None, {"X": rows.numpy()})
    torch.testing.assert_close(torch.from_numpy(scores).log_softmax(1), module(rows))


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
