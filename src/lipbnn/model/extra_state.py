"""What a module's `get_extra_state` returns, as JSON and tensors, since a stored run is never a pickle."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

PREFIX = "extra_state."


def packed(value: Any, tensors: dict[str, Tensor]) -> Any:
    """Its tensors are added to `tensors`. A `TypeError` names the first type that is not plain."""
    if value is None or type(value) in (bool, int, str):
        return value
    if isinstance(value, float):
        return {"float": repr(float(value))}  # JSON has no infinity.
    if isinstance(value, Tensor):
        tensors[name := f"{PREFIX}{len(tensors)}"] = value
        return {"tensor": name}
    if isinstance(value, dict):
        return {"dict": [packed(item, tensors) for item in value.items()]}
    if type(value) in (list, tuple):
        return {type(value).__name__: [packed(item, tensors) for item in value]}
    raise TypeError(type(value).__name__)


def unpacked(value: Any, tensors: Mapping[str, Tensor]) -> Any:
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind in ("float", "tensor"):
        return float(content) if kind == "float" else tensors[content]
    return {"dict": dict, "list": list, "tuple": tuple}[kind](unpacked(item, tensors) for item in content)


def extra_states(module: nn.Module) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Packed, by the name of their layer."""
    states, tensors = {}, dict[str, Tensor]()
    for name, layer in module.named_modules():
        if type(layer).set_extra_state is not nn.Module.set_extra_state:
            try:
                states[name] = packed(layer.get_extra_state(), tensors)
            except TypeError:  # The module is refused before training if it answers differently without.
                continue
    return states, tensors
