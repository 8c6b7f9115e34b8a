"""Lipschitz constants and adversarial robustness of Bayesian neural networks.

The names in `__all__` are the public Python API. Every submodule is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lipbnn.errors import LipbnnError

if TYPE_CHECKING:
    from lipbnn.evaluation.audit import attack, audit
    from lipbnn.evaluation.certify import certify
    from lipbnn.evaluation.properties import export, export_certificates
    from lipbnn.evaluation.study_images import load_test_images
    from lipbnn.evaluation.uncertainty import classification_uncertainty, regression_uncertainty
    from lipbnn.model.stored import load
    from lipbnn.results.reading import read_results

__all__ = [
    "LipbnnError",
    "attack",
    "audit",
    "certify",
    "classification_uncertainty",
    "export",
    "export_certificates",
    "load",
    "load_test_images",
    "read_results",
    "regression_uncertainty",
]

# Imported on first use, because planning and reporting must not pay for torch.
_HOMES = {
    "attack": "lipbnn.evaluation.audit",
    "audit": "lipbnn.evaluation.audit",
    "certify": "lipbnn.evaluation.certify",
    "export": "lipbnn.evaluation.properties",
    "export_certificates": "lipbnn.evaluation.properties",
    "read_results": "lipbnn.results.reading",
    "load": "lipbnn.model.stored",
    "load_test_images": "lipbnn.evaluation.study_images",
    "classification_uncertainty": "lipbnn.evaluation.uncertainty",
    "regression_uncertainty": "lipbnn.evaluation.uncertainty",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lipbnn' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)
