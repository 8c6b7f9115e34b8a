"""torch's `spectral_norm`, made exact.

torch divides a weight by uᵀWv, for singular vectors that it keeps from training. They fit one weight, and no other draw
of it: a network that should be 1-Lipschitz would have constants in the hundreds.
"""

from torch import Tensor, nn
from torch.nn.utils.parametrizations import _SpectralNorm
from torch.nn.utils.spectral_norm import SpectralNorm

from lipbnn.model.norms import spectral_norm


class _ExactParametrization(_SpectralNorm):
    def forward(self, weight: Tensor) -> Tensor:
        if weight.dim() == 1:
            return super().forward(weight)
        return weight / spectral_norm(self._reshape_weight_to_matrix(weight))


class _ExactHook(SpectralNorm):
    def compute_weight(self, module: nn.Module, do_power_iteration: bool) -> Tensor:
        weight: Tensor = getattr(module, f"{self.name}_orig")
        return weight / spectral_norm(self.reshape_weight_to_matrix(weight))


def make_norms_exact(module: nn.Module) -> None:
    """The vectors stay among its buffers, unused."""
    for part in _layers_and_hooks(module):
        if exact := {_SpectralNorm: _ExactParametrization, SpectralNorm: _ExactHook}.get(type(part)):
            part.__class__ = exact


def has_exact_norms(module: nn.Module) -> bool:
    return not any(type(part) in (_SpectralNorm, SpectralNorm) for part in _layers_and_hooks(module))


def _layers_and_hooks(module: nn.Module) -> list[object]:
    return [part for layer in module.modules() for part in (layer, *layer._forward_pre_hooks.values())]
