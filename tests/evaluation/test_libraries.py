"""The recipes of docs/guide/libraries.md, as they stand there, on models that each library has fitted."""

import re
from functools import partial

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

import lipbnn
from lipbnn.evaluation import audit
from lipbnn.settings.attack import METHODS
from lipbnn.shipped import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

DRAWS = 300


def recipe(heading):
    section = (ROOT / "docs/guide/libraries.md").read_text(encoding="utf-8").partition(f"\n## {heading}\n")[2]
    return re.search(r"```python\n(.*?)```", section, re.DOTALL)[1]


def network(*between):
    return nn.Sequential(nn.Flatten(), nn.Linear(16, 8), nn.Tanh(), *between, nn.Linear(8, 3))


def train(model, x, y, penalty=lambda: 0):
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    for _ in range(60):
        optimizer.zero_grad()
        (cross_entropy(model(x), y) + penalty() / len(y)).backward()
        optimizer.step()
    return model


def with_pyro(x, y):
    import pyro
    from pyro.distributions import Categorical, Normal
    from pyro.infer import SVI, Predictive, Trace_ELBO, autoguide

    def model(x, y=None):
        weight = pyro.sample("weight", Normal(torch.zeros(16, 3), 2.0).to_event(2))
        logits = pyro.deterministic("logits", (x.flatten(1) - 0.5) @ weight)
        with pyro.plate("images", len(x)):
            pyro.sample("y", Categorical(logits=logits), obs=y)
        return logits

    pyro.clear_param_store()
    guide = autoguide.AutoNormal(model, init_scale=0.5)
    svi = SVI(model, guide, pyro.optim.Adam({"lr": 0.1}), Trace_ELBO())
    for _ in range(60):
        svi.step(x, y)
    predictive = Predictive(model, guide=guide, num_samples=DRAWS, return_sites=["logits"])
    return {"model": model, "guide": guide}, lambda x: predictive(x)["logits"].reshape(DRAWS, -1, 3).softmax(2)


def with_laplace(x, y):
    from laplace import Laplace

    model = network()
    train(model, x, y, lambda: sum(weight.square().sum() for weight in model.parameters()) / 2)
    la = Laplace(model, "classification", enable_backprop=True)
    la.fit(torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, y), batch_size=len(y)))
    return {"la": la}, partial(la.predictive_samples, pred_type="glm", n_samples=DRAWS)


def with_bayesian_torch(x, y):
    from bayesian_torch.models.dnn_to_bnn import dnn_to_bnn, get_kl_loss

    model, prior = network(), {"prior_mu": 0, "prior_sigma": 1, "posterior_mu_init": 0, "posterior_rho_init": -1}
    dnn_to_bnn(model, prior | {"type": "Reparameterization", "moped_enable": False})
    train(model, x, y, lambda: 20 * get_kl_loss(model))
    return {"model": model}, lambda x: torch.stack([model(x) for _ in range(DRAWS)]).softmax(2)


def with_posteriors(x, y):
    import posteriors
    import torchopt

    model = network()
    call = partial(torch.func.functional_call, model)

    def log_posterior(weights, batch):
        prior = posteriors.diag_normal_log_prob(weights, normalize=False) / len(y)
        return prior - cross_entropy(call(dict(weights), x), y), torch.tensor([])

    method = posteriors.vi.diag.build(log_posterior, torchopt.adam(0.05), temperature=1 / len(y), init_log_sds=-2)
    state = method.init(dict(model.named_parameters()))
    for _ in range(60):
        state, _ = method.update(state, None)
    drawn = dict(posteriors.vi.diag.sample(state, (DRAWS,)))
    return {"model": model, "state": state}, lambda x: torch.vmap(call, (0, None))(drawn, x).softmax(2)


def with_dropout(x, y):
    model = train(network(nn.BatchNorm1d(8), nn.Dropout(0.5)), x, y)

    def predictive(x):
        features = model[:4].eval()(x).expand(DRAWS, -1, -1)
        return model[5](nn.functional.dropout(features, 0.5)).softmax(2)

    return {"model": model}, predictive


FITS = {
    "Pyro": with_pyro,
    "laplace-torch": with_laplace,
    "bayesian-torch": with_bayesian_torch,
    "posteriors": with_posteriors,
    "MC dropout": with_dropout,
}


@pytest.fixture(autouse=True)
def short(monkeypatch):
    monkeypatch.setitem(METHODS, "adaptive", METHODS["adaptive"] | {"steps": 4, "restarts": 1, "queries": 0})
    monkeypatch.setattr(lipbnn, "audit", partial(audit.audit, samples=DRAWS, progress=False))
    monkeypatch.setattr(audit, "add_jacobian", lambda *_: None)
    monkeypatch.setattr(audit, "add_masking", lambda *_: None)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


@pytest.mark.parametrize("library", FITS)
def test_a_recipe_gives_the_librarys_own_accuracy_and_epistemic_uncertainty(library, blobs):
    from bayesian_torch.utils.util import mutual_information

    x, y = blobs(160)
    names, predictive = FITS[library](x[:60], y[:60])
    # Blends of two classes, so that the accuracy is neither perfect nor a guess's.
    images, labels = x[60:].lerp(x[59:-1], torch.linspace(0, 0.65, 100).view(-1, 1, 1, 1)), y[60:]
    names |= {"lipbnn": lipbnn, "torch": torch, "images": images, "labels": labels}
    exec(recipe(library), names)
    found = names["rows"].groupby("metric")["value"].max()

    with torch.no_grad():
        own = predictive(images).detach()

    def measured(draws):
        accuracy = (draws.mean(0).argmax(1) == labels).float().mean().item()
        return torch.tensor([accuracy, mutual_information(draws.numpy()).mean()])

    # Both sides are means over draws, and a bootstrap says how far two such means may differ.
    errors = 2**0.5 * torch.stack([measured(own[torch.randint(DRAWS, (DRAWS,))]) for _ in range(30)]).std(0)
    expected, ours = measured(own), torch.tensor(found[["clean_accuracy", "epistemic_uncertainty"]].tolist())
    assert 0.6 < expected[0] < 0.9 and expected[1] > 10 * errors[1] > 0
    assert ((ours - expected).abs() < 4 * errors + torch.tensor([1 / len(labels), 0])).all()
    assert found["adversarial_accuracy"] < expected[0] - 0.3 and names["rows"].attrs["notes"] == []
