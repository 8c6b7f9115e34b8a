"""A user's files of weights, as state dicts that fit a module. They run no code, and lose no part unsaid."""

import re
from collections import OrderedDict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from lipbnn.errors import LipbnnError
from lipbnn.model.extra_state import packed

State = dict[str, Any]
EXTRA = "_extra_state"
MOST_NAMED = 6


class _Unread:
    """Stands in for an object whose class the file names, so that the tensors beside it can be read."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def read_states(file: Path, prefix: str) -> list[list[tuple[str, Any]]]:
    """The keys and values under `prefix` of each state dict in the file, which may hold a list of them."""
    foreign: list[str] = []
    try:
        if file.suffix == ".safetensors":
            content: Any = safetensors.torch.load(file.read_bytes())
        else:
            foreign = torch.serialization.get_unsafe_globals_in_checkpoint(file) if is_zipfile(file) else []
            with torch.serialization.safe_globals([(type(name, (_Unread,), {}), name) for name in foreign]):
                content = torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # A file that is not what its name says raises nearly anything.
        foreign = sorted(foreign) or re.findall(r"GLOBAL (\S+)", str(error))[:1]
        raise _unreadable(file, some(foreign), type(error).__name__) from None
    states = content if isinstance(content, list | tuple) and content else [content]
    if pickled := [type(state).__name__ for state in states if isinstance(state, _Unread)]:
        raise _unreadable(file, pickled[0])
    prefix = prefix and prefix.removesuffix(".") + "."
    found = [[(key.removeprefix(prefix), v) for key, v in _entries(s) if key.startswith(prefix)] for s in states]
    if prefix and not found[0]:
        keys = some([key for key, _ in _entries(states[0])])
        raise LipbnnError(f"No key in {file} starts with '{prefix}', as the option `prefix` asks. Its keys are {keys}.")
    return found


def _unreadable(file: Path, objects: str, error: str = "") -> LipbnnError:
    problem = f"is neither safetensors nor a torch file of plain tensors ({error})"
    if objects:
        problem = f"holds {objects}. Such an object or a pickled module is not read, since that would run its code"
    return LipbnnError(f"{file} {problem}. Write the weights alone, with `torch.save(model.state_dict(), path)`.")


def _entries(content: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Nested keys are joined by dots."""
    if isinstance(content, Mapping) and not name.endswith(f"{EXTRA}."):
        for part, inner in content.items():
            yield from _entries(inner, f"{name}{part}.")
    else:
        yield name[:-1], content.detach().to_dense() if isinstance(content, Tensor) else content


def fitted_states(
    entries: list[tuple[str, Any]], module: nn.Module, ignore: Collection[str], file: Path, model: str
) -> tuple[list[State], State]:
    """One state dict, or as many as the tensors have rows in an extra first dimension; and the standard deviations."""
    own, problems = module.state_dict(), []
    means, stds = State(), State()
    for key, value in entries:
        if key in own or not any(f"{key}.".startswith(f"{part}.") for part in ignore):
            name, is_std, value = _role(key, value, own)
            if name in (found := stds if is_std else means):
                problems.append(f"{key} gives {name} a second value")
            found[name] = value

    first = next(name for name, _ in module.named_parameters())
    is_stacked = isinstance(means.get(first), Tensor) and means[first].dim() > own[first].dim()
    pool = means[first].shape[:1] if is_stacked else ()
    for name, value in own.items():
        # safetensors keeps a tied weight under only one of its names.
        if not (name in means or name.endswith("num_batches_tracked") or means.keys() & _tied(name, own)):
            problems.append(f"it lacks {name} {list(value.shape)}" if _is_weight(name, own) else f"it lacks {name}")
    problems += filter(None, (_misfit(name, value, own, pool) for name, value in means.items()))
    if problems:
        prefixes = [key.removesuffix(first) for key in means if key.endswith(f".{first}")]
        advice = "`model` must build the module that was trained."
        if prefixes and first not in means:
            advice = f"Set the option {some([f'`prefix: {prefix}`' for prefix in prefixes], ' or ')}."
        elif means.keys() - own.keys():
            advice += " List keys that do not bear on it under the option `ignore`."
        raise refusal(file, f"the model {model}", problems, advice)
    stacked = {name for name, value in means.items() if _is_weight(name, own) and value.dim() > own[name].dim()}
    rows = range(pool[0] if pool else 1)
    return [{name: value[row] if name in stacked else value for name, value in means.items()} for row in rows], stds


def _role(key: str, value: Any, own: State) -> tuple[str, bool, Any]:
    """A key that the module has is taken as it is. Else `mean.x` and `std.x`, or bayesian-torch's, stand for x."""
    if key not in own and key.startswith(("mean.", "std.")):
        return key.partition(".")[2], key.startswith("std."), value
    parts = re.fullmatch(r"(.+\.|)(mu|rho)_(weight|kernel|bias)", key)
    if key not in own and parts and isinstance(value, Tensor):
        name = parts[1] + parts[3].replace("kernel", "weight")
        return name, parts[2] == "rho", softplus(value) if parts[2] == "rho" else value
    return key, False, value


def _misfit(name: str, value: Any, own: State, pool: tuple[int, ...]) -> str | None:
    if name not in own:
        return f"the model has no place for {name}" + (
            "" if isinstance(value, Tensor) else f" ({type(value).__name__})"
        )
    if not _is_weight(name, own):
        try:
            packed(value, {})
        except TypeError as error:
            return f"{name} holds {error}, where only tensors, numbers, text, lists and dicts are read"
    elif not isinstance(value, Tensor):
        return f"{name} is {type(value).__name__}, not a tensor"
    elif value.is_meta:
        return f"{name} has a shape but no values"
    elif value.is_quantized or value.is_complex() != own[name].is_complex():
        return f"{name} is {value.dtype}, not {own[name].dtype}"
    elif value.shape not in (own[name].shape, (*pool, *own[name].shape)) or 0 in pool:
        return f"{name} is {list(value.shape)}, not {list(own[name].shape)}"
    elif not value.to(own[name]).isfinite().all() and own[name].isfinite().all():
        return f"{name} is not finite"
    return None


def load_whole(module: nn.Module, state: State, file: Path, model: str) -> nn.Module:
    """By the module's own `load_state_dict`, after which it must hold every value that it was given."""
    given = OrderedDict(state)
    vars(given).update(vars(module.state_dict()))  # The layers' versions.
    module.load_state_dict(given, strict=False)
    own, problems = module.state_dict(), []
    for name, value in state.items():
        if _is_weight(name, own) and not torch.allclose(own[name], value.to(own[name]), equal_nan=True):
            tied = some(_tied(name, own))
            problems.append(f"{name} differs from {tied}, to which it is tied" if tied else f"loading changes {name}")
    if problems:
        raise refusal(file, f"the model {model}", problems, "`model` must build the module that was trained.")
    return module


def _is_weight(name: str, own: State) -> bool:
    return isinstance(own[name], Tensor) and not name.endswith(EXTRA)


def _tied(name: str, own: State) -> list[str]:
    """The other names under which the module holds the same numbers."""

    def place(key: str) -> Any:
        return (own[key].data_ptr(), own[key].numel()) if _is_weight(key, own) else key

    wanted = place(name)
    return [other for other in own if other != name and place(other) == wanted]


def refusal(file: Path, what: str, problems: list[str], advice: str) -> LipbnnError:
    return LipbnnError(f"{file} does not fit {what}: {some(problems, '; ')}. {advice}")


def some(items: Collection[str], separator: str = ", ") -> str:
    rest = [f"and {len(items) - MOST_NAMED} more"] if len(items) > MOST_NAMED else []
    return separator.join([*list(items)[:MOST_NAMED], *rest])
