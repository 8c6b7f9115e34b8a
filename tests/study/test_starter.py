import inspect
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import integrate, stats

from lipbnn.errors import LipbnnError
from lipbnn.inference.vi.penalties import PENALTIES
from lipbnn.model.plugins import load_plugin
from lipbnn.model.priors import PRIORS
from lipbnn.settings.model import OPTIONS
from lipbnn.study.authoring.starter import create
from lipbnn.study.planning import make_plan


@pytest.mark.usefixtures("write")
class TestStarter:
    def test_it_is_named_after_its_folder_and_uses_all_four_plug_ins(self):
        plan = make_plan(create(Path("new/my étude")))
        runs = plan.runs.values()
        used = {part.name for run in runs for part in (run.model, run.prior, run.penalty)}
        used |= {attack.method for cell in plan.cells for attack in cell.evaluations[0].attacks}
        assert plan.name == "my étude" and plan.claims
        assert sum(name.startswith("new/my étude/method.py:") for name in used) == 4

    def test_it_overwrites_nothing(self, write):
        mine = write("s/method.py", "mine")
        with pytest.raises(LipbnnError, match="already exists"):
            create(Path("s"))
        with pytest.raises(LipbnnError, match="is a file"):
            create(mine)
        assert list(Path("s").iterdir()) == [mine] and mine.read_text() == "mine"

    def test_it_refuses_a_name_that_could_not_run(self):
        with pytest.raises(LipbnnError, match="cannot be called 'data'"):
            create(Path("data"))
        assert not Path("data").exists()

    def test_its_prior_has_the_variance_and_the_kl_that_it_claims(self):
        create(Path("s"))
        prior, generator = load_plugin("s/method.py:Logistic")(2.0), torch.Generator().manual_seed(0)
        assert prior.sample((100_000,), generator).var().item() == pytest.approx(2, rel=0.03)
        q, p = stats.norm(1, 0.5), stats.logistic(scale=math.sqrt(6) / math.pi)
        points = np.linspace(-4, 6, 1001)
        exact = integrate.simpson(q.pdf(points) * (q.logpdf(points) - p.logpdf(points)), x=points)
        estimate = prior.kl(torch.ones(100_000), torch.full((100_000,), 0.5), generator) / 100_000
        assert estimate.item() == pytest.approx(exact, rel=0.01)


@pytest.mark.parametrize("name", [*PRIORS, *PENALTIES])
def test_the_checked_options_are_those_that_the_code_takes(name):
    parameters = inspect.signature({**PRIORS, **PENALTIES}[name]).parameters.values()
    defaults = {
        parameter.name: parameter.default for parameter in parameters if parameter.default is not parameter.empty
    }
    assert defaults == (OPTIONS[name]().model_dump() if name in OPTIONS else {})
