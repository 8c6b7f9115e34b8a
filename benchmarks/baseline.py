"""The work of the blaas study as a plain script on bayesian-torch layers. `study.py` runs it once per core.

python benchmarks/baseline.py STUDY RESULTS SEEDS PART PARTS
"""

import json
import sys
from itertools import pairwise
from pathlib import Path

import torch
from bayesian_torch.layers import LinearReparameterization
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, nll_loss

from lipbnn import layout
from lipbnn.data.prepared import read_dataset
from lipbnn.settings.attack import Attack
from lipbnn.settings.evaluation import AttackEvaluation
from lipbnn.settings.run import RunSettings
from lipbnn.study.planning import make_plan


class Network(nn.Module):
    def __init__(self, run: RunSettings) -> None:
        super().__init__()
        # Its `prior_variance` is used as a standard deviation.
        self.layers = nn.ModuleList(
            LinearReparameterization(inputs, outputs, prior_variance=run.prior_variance**0.5)
            for inputs, outputs in pairwise([784, *run.model.widths, 10])
        )

    def forward(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        total = torch.zeros(())
        for layer in self.layers:
            logits, kl = layer(hidden)
            hidden, total = logits.relu(), total + kl * layer.mu_weight.numel()  # Its KL is a mean.
        return logits, total

    def sample(self, hidden: Tensor) -> Tensor:
        for layer in self.layers:
            logits = layer(hidden, return_kl=False)
            hidden = logits.relu()
        return logits

    def at_mean(self, hidden: Tensor) -> Tensor:
        for layer in self.layers:
            logits = nn.functional.linear(hidden, layer.mu_weight, layer.mu_bias)
            hidden = logits.relu()
        return logits


def train(run: RunSettings, images: Tensor, labels: Tensor) -> Network:
    network = Network(run)
    optimizer = torch.optim.SGD(network.parameters(), run.training.learning_rate)
    for _ in range(run.training.epochs):
        for batch in torch.randperm(len(labels)).split(run.training.batch_size):
            logits, kl = network(images[batch])
            optimizer.zero_grad()
            (cross_entropy(logits, labels[batch]) + kl / len(labels)).backward()
            optimizer.step()
    return network


def pgd(network: Network, images: Tensor, labels: Tensor, attack: Attack) -> Tensor:
    (epsilon,) = attack.epsilon
    found = (images + torch.empty_like(images).uniform_(-epsilon, epsilon)).clamp(0, 1)
    passes = [network.at_mean] if attack.gradient == "mean_network" else [network.sample] * attack.gradient_samples
    for _ in range(attack.steps):
        found.requires_grad_()
        loss = torch.stack([cross_entropy(forward(found), labels, reduction="sum") for forward in passes]).mean()
        (gradient,) = torch.autograd.grad(loss, found)
        step = gradient if attack.method == "pgd_gradient" else 2.5 * epsilon / attack.steps * gradient.sign()
        found = (found.detach() + step).clamp(images - epsilon, images + epsilon).clamp(0, 1)
    return found


@torch.no_grad()
def logits(network: Network, images: Tensor) -> Tensor:
    return torch.stack([network.sample(images) for _ in range(100)])


def score(network: Network, images: Tensor, labels: Tensor) -> tuple[float, float]:
    probabilities = logits(network, images).softmax(-1).mean(0)
    return (probabilities.argmax(1) == labels).float().mean().item(), nll_loss(probabilities.log(), labels).item()


def lipschitz(network: Network, images: Tensor) -> list[float]:
    outputs = logits(network, images).mean(0)
    return [(torch.pdist(outputs, p) / torch.pdist(images, p)).nan_to_num().max().item() for p in (2, torch.inf)]


def prior_of(run: RunSettings) -> Network:
    network = Network(run).requires_grad_(False)
    rho = torch.tensor(run.prior_variance).sqrt().expm1().log()
    for name, parameter in network.named_parameters():
        parameter.fill_(rho if "rho" in name else 0)
    return network


def main(study: str, results: str, seeds: str, part: str, parts: str) -> None:
    torch.set_num_threads(1)
    for cell in make_plan(study, {"seeds": json.loads(seeds)}).cells[int(part) :: int(parts)]:
        run, (evaluation,) = cell.run, [job for job in cell.evaluations if isinstance(job, AttackEvaluation)]
        torch.manual_seed(run.seed)
        subsets = run.data.model_copy(update={"test_size": evaluation.test_size})
        data = read_dataset(layout.data_file(Path(results), run.source), subsets)
        x_train, x_test = (torch.from_numpy(pixels).flatten(1) / 255 for pixels in (data.x_train, data.x_test))
        y_train, y_test = torch.from_numpy(data.y_train), torch.from_numpy(data.y_test)
        network = train(run, x_train, y_train)
        print(run.name, score(network, x_train, y_train), score(network, x_test, y_test))
        print([score(network, pgd(network, x_test, y_test, attack), y_test) for attack in evaluation.attacks])
        print(lipschitz(prior_of(run), x_test), lipschitz(network, x_test))


if __name__ == "__main__":
    main(*sys.argv[1:])
