"""The objective, mean NLL + KL / n + λ · penalty, and one optimiser step on it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from lipbnn.errors import LipbnnError
from lipbnn.inference.problem import Problem
from lipbnn.inference.start import initial_mean
from lipbnn.inference.vi.augment import crop_and_flip
from lipbnn.inference.vi.defences import Adversary, divergence
from lipbnn.inference.vi.interval import WorstLogits
from lipbnn.inference.vi.optimizers import Optimizer
from lipbnn.inference.vi.penalties import PENALTIES, Layer, asked_for
from lipbnn.inference.vi.start import STD_PARAMETERS, initial_std_parameter
from lipbnn.model import seeding
from lipbnn.model.plugins import find
from lipbnn.model.posterior import MeanField

TERMS = ("loss", "nll", "kl", "penalty", "accuracy")


class Trainer:
    """Holds a run's data and everything that changes during training. A step never waits for the device."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.network, self.prior = problem, problem.network, problem.prior
        self.run, self.images, self.labels = problem.run, problem.images, problem.labels
        run, settings, device = problem.run, problem.run.training, problem.device
        # Drawn on the CPU, so that a run starts at the same point on every device.
        start = seeding.generator(run.seed, "start")
        self.mean = initial_mean(self.network, settings, start).to(device).requires_grad_()
        self.std_parameter = initial_std_parameter(self.network, settings, start).to(device).requires_grad_()
        self.optimizer = Optimizer([self.mean, self.std_parameter], settings)
        # One stream each, so that runs that differ in prior or penalty still see the same weight noise.
        self.generators = {purpose: torch.Generator(device) for purpose in ("weights", "prior", "penalty", "augment")}
        self.sums = torch.zeros(len(TERMS), dtype=torch.float64, device=device)
        """Each of `TERMS`, summed over the images since it was last cleared."""
        self.defence, self._adversary = settings.defence, Adversary(settings)
        if self.defence == "interval":
            self._worst_logits = WorstLogits(self.network, self.mean)
        self._penalty = partial(find(run.penalty.name, PENALTIES), **run.penalty.options)
        self._asked = asked_for(self._penalty)
        self.memories: dict[int, dict[str, Tensor]] = {index: {} for index in self._penalised_layers()}
        self.reseed(0)
        with torch.set_grad_enabled(bool(self._asked)):
            # Lets it fill its memory, which is then part of the state.
            self.penalty(self.posterior(), self.images[: settings.batch_size], self.labels[: settings.batch_size])

    def reseed(self, epoch: int) -> None:
        """An epoch's draws and radii depend on its number alone, so a checkpoint needs no state of either."""
        self._seen = max(0, epoch - 1) * len(self.labels)
        for purpose, generator in self.generators.items():
            generator.manual_seed(seeding.derive(self.run.seed, purpose, epoch))

    def posterior(self) -> MeanField:
        std = STD_PARAMETERS[self.run.training.std_parameter].to_std(self.std_parameter)
        return MeanField(self.network, self.mean, std)

    def step(self, indices: Tensor) -> None:
        """The definition of training, which each faster step is held to."""
        terms = self.objective(*self.batch(indices))
        self.optimizer.step(torch.autograd.grad(terms[0], (self.mean, self.std_parameter)))
        with torch.no_grad():
            self.sums.add_(torch.stack(terms), alpha=len(indices))

    def objective(self, images: Tensor, labels: Tensor) -> tuple[Tensor, ...]:
        """The values of `TERMS` on a batch. KL and the penalty are computed once, whatever the number of samples."""
        posterior = self.posterior()
        images = self.augmented(images)
        nll, accuracy = self.likelihood(posterior, *self.with_adversarial(images, labels))
        kl, penalty = self.kl(posterior), self.penalty(posterior, images, labels)
        loss = torch.add(nll, kl, alpha=self.run.training.kl_weight)
        if self.run.sebr_lambda:
            loss = torch.add(loss, penalty, alpha=self.run.sebr_lambda)
        return loss, nll, kl, penalty, accuracy

    def batch(self, indices: Tensor) -> tuple[Tensor, Tensor]:
        """The next step's."""
        self._seen += len(indices)
        return self.images.index_select(0, indices), self.labels.index_select(0, indices)

    @property
    def radius(self) -> float:
        """Of adversarial training. Over the ramp it rises with each batch, as the cube of the share done.

        A new network's bounds are vast, and if the radius rises evenly, it narrows them by switching its units off.
        """
        settings = self.run.training
        ramp = (settings.adversarial_ramp or 0) * settings.epochs * len(self.labels)
        return settings.adversarial_epsilon * (self._seen / ramp if self._seen < ramp else 1) ** 3

    def augmented(self, images: Tensor) -> Tensor:
        return crop_and_flip(images, self.generators["augment"]) if self.run.training.augment else images

    def with_adversarial(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """A batch as `likelihood` takes it: with its adversarial images, if the run has these."""
        if self.defence in (None, "interval"):
            return images, labels
        with self._as_evaluated():
            return self._adversary(self.posterior(), images, labels, self.radius, self.generators["augment"])

    def likelihood(self, posterior: MeanField, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The NLL, or what the defence puts in its place, and the accuracy, averaged over samples and images."""
        settings, generator = self.run.training, self.generators["weights"]
        if self.defence == "trades":  # An image and its twin must meet the same draw.
            clean, attacked = posterior.draw(settings.samples, generator)(images).chunk(2, 1)
            nll, accuracy = _scores(clean, labels.chunk(2)[0])
            return torch.add(nll, divergence(clean, attacked), alpha=settings.adversarial_beta), accuracy
        if self.defence == "interval":
            box = self._adversary.box(images, self.radius)
            draws = [self._worst_logits(posterior, images, box, labels, generator) for _ in range(settings.samples)]
            nll, accuracy = _scores(torch.stack(draws), labels)
            if share := settings.adversarial_clean_share:
                clean = posterior.logits(images, settings.samples, generator, type(posterior) is MeanField)
                nll = torch.lerp(nll, _scores(clean, labels)[0], share)
            return nll, accuracy
        return _scores(posterior.logits(images, settings.samples, generator, settings.sampling == "local"), labels)

    def kl(self, posterior: MeanField) -> Tensor:
        """Per training image."""
        kl = posterior.kl(self.prior, self.generators["prior"])
        if not isinstance(kl, Tensor) or kl.dim():
            raise LipbnnError(f"`kl` of the prior {self.run.prior.name} should return a tensor with one number.")
        return kl / len(self.labels)

    def penalty(self, posterior: MeanField, images: Tensor, labels: Tensor) -> Tensor:
        if not self.run.sebr_lambda:
            return self.mean.new_zeros(())
        matrices = posterior.matrices()
        layers = [Layer(*matrices[index], memory) for index, memory in self.memories.items()]
        if self._asked:
            given = {"sampler": posterior, "images": images.clone(), "labels": labels.clone()}
            with self._as_evaluated():
                value = self._penalty(layers, self.generators["penalty"], **{name: given[name] for name in self._asked})
        else:
            value = self._penalty(layers, self.generators["penalty"])
        if not isinstance(value, Tensor) or value.dim() or (torch.is_grad_enabled() and not value.requires_grad):
            raise LipbnnError(
                f"The penalty {self.run.penalty.name} should return a tensor with one number, "
                "computed with torch from the layers' `mean` or `std`, or from the logits of `sampler`."
            )
        return value

    def state(self) -> dict[str, Tensor]:
        """The live tensors that, with the epoch's number, decide the rest of training."""
        state = {"mean": self.mean.detach(), "std_parameter": self.std_parameter.detach()}
        state |= {f"optimizer.{name}": tensor for name, tensor in self.optimizer.state().items()}
        state |= {f"buffer.{name}": tensor for name, tensor in self.network.named_buffers()}
        return state | {f"memory.{i}.{name}": t for i, memory in self.memories.items() for name, t in memory.items()}

    def fits(self, state: Mapping[str, Tensor]) -> bool:
        """Whether `state` has this trainer's shapes. The penalty's memory may grow, and is left out."""
        theirs, ours = (
            {name: tensor.shape for name, tensor in of.items() if not name.startswith("memory.")}
            for of in (state, self.state())
        )
        return theirs == ours

    @torch.no_grad()
    def restore(self, state: Mapping[str, Tensor]) -> None:
        live = self.state()
        for name, tensor in state.items():
            if name in live and live[name].shape == tensor.shape:
                live[name].copy_(tensor)
            else:
                _, index, key = name.split(".", 2)  # A user's penalty may add to its memory at any step.
                self.memories[int(index)][key] = tensor.to(self.mean.device)

    @contextmanager
    def _as_evaluated(self) -> Iterator[None]:
        """Only the likelihood may move the statistics of batch norm."""
        mode = self.network.training
        self.network.eval()
        yield
        self.network.train(mode)

    def _penalised_layers(self) -> list[int]:
        count = sum(slot.is_matrix for slot in self.network.slots)
        chosen = self.run.penalty.layers or range(1, count + 1)
        if self.run.penalises_layers and (not chosen or max(map(abs, chosen)) > count):
            raise LipbnnError(f"penalty.layers is {list(chosen)}, but the model has {count} linear or conv layers.")
        return sorted({layer - 1 if layer > 0 else count + layer for layer in chosen})


def _scores(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    logits, labels = logits.flatten(0, 1), labels if len(logits) == 1 else labels.repeat(len(logits))
    return cross_entropy(logits, labels), (logits.argmax(1) == labels).mean(dtype=logits.dtype)
