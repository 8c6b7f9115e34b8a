"""The gradient of a dense network's likelihood, by hand: straight into flat vectors, which every step uses again."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from lipbnn.inference.vi import kernels
from lipbnn.inference.vi.trainer import Trainer
from lipbnn.model.dense import VARIANCE_FLOOR, DenseLayer
from lipbnn.model.products import linear, multiply_into
from lipbnn.model.seeding import normal_like


class Backpropagation:
    """Called on a batch, it fills `gradients` for the mean NLL, and returns that NLL and the accuracy.

    Its draws are those of `Trainer.likelihood`.
    """

    def __init__(self, trainer: Trainer, std: Tensor, gradients: kernels.Pair) -> None:
        self.network, self.settings = trainer.network, trainer.run.training
        self.generator = trainer.generators["weights"]
        self.mean, self.std, self.gradients = trainer.mean.detach(), std, gradients
        self.scores = torch.zeros(2, dtype=torch.float64)
        # Local sampling keeps the variances here, and weight sampling each draw of the weights.
        self.derived = torch.empty_like(std)
        self.means, self.layers, self.mean_gradients, self.std_gradients = map(
            self.network.dense_layers, (self.mean, self.derived, *gradients)
        )
        if self.settings.sampling == "weights":
            self.noise = std.new_empty(self.settings.samples, len(std))
            self.draws = self.noise.unbind()
            self.later_gradient = torch.empty_like(std)
            self.later_gradients = self.network.dense_layers(self.later_gradient)

    def __call__(self, images: Tensor, labels: Tensor) -> list[float]:
        inputs, (mean_gradient, std_gradient) = self.network.dense_inputs(images), self.gradients
        self.scores.zero_()
        if self.settings.sampling == "local":
            torch.mul(self.std, self.std, out=self.derived)
            self._pass(inputs, labels, self.means, self.mean_gradients, variances=self.layers)
            std_gradient.mul_(self.std)
            return self.scores.tolist()

        self.noise.normal_(generator=self.generator)
        for sample, noise in enumerate(self.draws):
            torch.addcmul(self.mean, self.std, noise, out=self.derived)
            self._pass(inputs, labels, self.layers, self.later_gradients if sample else self.mean_gradients)
            if sample:
                mean_gradient.add_(self.later_gradient)
                std_gradient.addcmul_(self.later_gradient, noise)
            else:
                torch.mul(mean_gradient, noise, out=std_gradient)
        return self.scores.tolist()

    def _pass(
        self,
        inputs: Tensor,
        labels: Tensor,
        layers: Sequence[DenseLayer],
        gradients: Sequence[DenseLayer],
        variances: Sequence[DenseLayer] = (),
    ) -> None:
        """Forwards and back. With `variances`, each layer gives Mx + s·ε with s² = A²x², for all samples as rows.

        An error δ there sends δε / 2s to s². The 2 cancels against those of A² and x², so it is left out of all.
        """
        samples, visited = self.settings.samples, []
        for index, (weight, bias, activation) in enumerate(layers):
            outputs, local = linear(inputs, weight, bias), None
            if variances:
                squares = inputs * inputs
                spread = linear(squares, *variances[index][:2]).add_(VARIANCE_FLOOR).sqrt_()
                noise = normal_like(outputs, self.generator, 1 if index else samples)
                outputs = torch.addcmul(outputs, spread, noise).flatten(0, 1)
                local = squares, noise.div_(spread)
            outputs, derive = _activate(outputs, activation)
            visited.append((inputs, local, derive))
            inputs = outputs

        error = inputs.clone()
        kernels.cross_entropy(error, labels, 1 / (samples * len(labels)), self.scores)
        for index in reversed(range(len(layers))):
            inputs, local, derive = visited.pop()
            error = derive(error)
            if local:
                squares, slopes = local
                spread_error = slopes.mul_(error.view_as(slopes))[0]
                if len(slopes) > 1:  # The samples share the first layer's inputs.
                    error, spread_error = error.view_as(slopes).sum(0), slopes.sum(0)
                _store(self.std_gradients[index], spread_error, squares)
            _store(gradients[index], error, inputs)
            if index:
                error = linear(error, layers[index].weight.T)
                if local:
                    error.addcmul_(linear(spread_error, variances[index].weight.T), inputs)


def _store(gradient: DenseLayer, error: Tensor, inputs: Tensor) -> None:
    multiply_into(gradient.weight, error.T, inputs)
    if gradient.bias is not None:
        torch.sum(error, 0, out=gradient.bias)


def _activate(values: Tensor, activation: nn.Module | None) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """The outputs, and a function from their error to that of `values`."""
    if activation is None:
        return values, lambda error: error
    if type(activation) is nn.ReLU:
        return values.relu_(), lambda error: error.mul_(values.sign())
    with torch.enable_grad():
        outputs = activation.forward(values.requires_grad_().clone())  # It may work in place.
    return outputs.detach(), lambda error: torch.autograd.grad(outputs, values, error)[0]
