"""A GPU that is not there: tensors stay in main memory, but claim to live on a card and obey its rules."""

from contextlib import contextmanager, nullcontext

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from lipbnn.evaluation import timing
from lipbnn.inference.vi import loop

CARD, CPU = torch.device("cuda", 0), torch.device("cpu")
ANSWERS = {Tensor.device: CARD, Tensor.is_cuda: True, Tensor.is_cpu: False}
FIRST_DECIDES = {"copy_", "view_as", "expand_as", "reshape_as", "new_tensor", "tensor_split"}
UNCHECKED = {"_parse_to", "_has_compatible_shallow_copy_type", "__set__"}
NO_SCALARS = {"cat", "stack", "equal", "allclose"}
"""Elsewhere, a tensor on the CPU that is a single number may meet one on a card."""


class DeviceError(BaseException):
    """No `except` of the library takes it for a fault in a user's model."""


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self.on_card = _names_card(device)

    @property
    def device(self):
        return CARD if self.on_card else CPU


def _names_card(device):
    return torch.device(device).type == "cuda"


def _storage(tensor):
    """The mark is kept there, so that views and parameters share it."""
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return tensor.untyped_storage()


def _on_card(tensor):
    return getattr(_storage(tensor), "on_card", False)


def _tensors(content):
    return [leaf for leaf in tree_leaves(content) if isinstance(leaf, Tensor) and not leaf.is_meta]


def _marked(result, on_card):
    for tensor in _tensors(result) if on_card else ():
        _storage(tensor).on_card = True
    return result


class Card(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        if name == "__get__":
            is_asked = function.__self__ in ANSWERS and _on_card(args[0])
            return ANSWERS[function.__self__] if is_asked else function(*args)
        if name in UNCHECKED:
            return function(*args, **kwargs)
        if name in ("to", "cpu", "cuda", "type_as"):
            return _moved(name, *args, **kwargs)
        if name in ("numpy", "__array__") and _on_card(args[0]):
            raise DeviceError("A tensor on the card was handed to NumPy.")
        if name == "grad":
            found = function(*args, **kwargs)
            return tuple(_marked(one, _on_card(of)) for one, of in zip(found, _tensors(args[1]), strict=True))
        if (device := kwargs.get("device")) is not None:
            on_card = _names_card(device)
            kwargs["device"] = CPU if on_card else device
            if name == "as_tensor":  # Or the mark would reach memory that is shared with the CPU.
                return _marked(function(*args, **kwargs).clone(), on_card)
        else:
            on_card = _place(name, args, kwargs)
        if kwargs.get("generator") is not None and getattr(kwargs["generator"], "on_card", False) != on_card:
            raise DeviceError(f"{name} got a generator of another device.")
        if name == "histc":  # Only CUDA counts whole numbers.
            args = (args[0].float(), *args[1:])
        return _marked(function(*args, **kwargs), on_card)


def _place(name, args, kwargs):
    """Whether the result lies on the card."""
    if name in FIRST_DECIDES or name == "tensor":
        return isinstance(args[0], Tensor) and _on_card(args[0])
    tensors = _tensors((args, kwargs))
    if not any(map(_on_card, tensors)):
        return False
    if name in ("__getitem__", "__setitem__"):  # Indices may stay on the CPU, and a slice is filled by a copy.
        if not (indices := _tensors(args[1])) or not any(index.dim() for index in indices):
            return _on_card(args[0])
        tensors = _tensors((args[0], args[2:]))
    is_changed = name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))
    for tensor in tensors:
        if not _on_card(tensor) and (tensor.dim() or name in NO_SCALARS or (is_changed and tensor is args[0])):
            raise DeviceError(f"{name} got tensors on two devices.")
    return True


def _moved(name, tensor, *args, copy=False, **kwargs):
    if name in ("cpu", "cuda"):
        device, dtype = torch.device(name), None
    elif args and isinstance(like := args[0], Tensor):
        device, dtype = CARD if _on_card(like) else like.device, like.dtype
    else:
        device, dtype, _, _ = torch._C._nn._parse_to(*args, **kwargs)
    on_card = _on_card(tensor) if device is None else _names_card(device)
    layout = kwargs.get("memory_format", torch.preserve_format)
    copy = copy or on_card != _on_card(tensor)
    return _marked(tensor.to(CPU if on_card else device, dtype, copy=copy, memory_format=layout), on_card)


@contextmanager
def one_card():
    """Within it, lipbnn finds a GPU. Only CUDA graphs are left out, whose steps are the plain ones."""
    runtime = {
        "device_count": lambda: 1,
        "get_device_name": lambda device: "Stand-in",
        "device": nullcontext,
        **dict.fromkeys(("set_device", "synchronize", "manual_seed"), lambda *_: None),
        "get_rng_state": lambda device: torch.get_rng_state(),  # What is drawn without a generator uses the CPU's.
        "set_rng_state": lambda state, device: None,
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, function in runtime.items():
            patch.setattr(torch.cuda, name, function)
        patch.setattr(torch, "Generator", Generator)
        for module in (loop, timing):
            patch.setattr(module, "can_record", lambda trainer: False)
        for backend, flag in ((torch.backends.cudnn, "deterministic"), (torch.backends.cudnn, "allow_tf32")):
            patch.setattr(backend, flag, getattr(backend, flag))
        with Card():
            yield CARD
