import pytest

from lipbnn.inference.problem import Problem
from lipbnn.settings.run import RunSettings


@pytest.fixture
def new_problem(blobs):
    def make(inference, images=None, labels=None, classes=3, **settings):
        settings = {"model": {"widths": [6]}, **settings}
        settings["training"] = {"batch_size": 20, "epochs": 3, "learning_rate": 0.03, **settings.get("training", {})}
        run = RunSettings(source={"name": "blobs", "digest": "0"}, inference=inference, **settings)
        return Problem(run, *(blobs() if images is None else (images, labels)), classes)

    return make
