"""The files of weights that plug-ins load, as far as their source and their options name them."""

import ast
import os
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from lipbnn.workflow.fingerprints import plugin_files, source_of

SUFFIXES = (".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".npy", ".npz", ".pkl")


def loaded_files(plugins: Iterable[Path], settings: Any) -> list[Path]:
    """Each name is sought from the working directory, and from the folder of each of the plug-ins' modules.

    A plug-in that loads nothing names only what it writes.
    """
    found: list[str] = []
    for plugin in plugins:
        modules = plugin_files(plugin)
        if any(_scan(module)[0] for module in modules):
            names = [*(name for module in modules for name in _scan(module)[1]), *_in_options(settings)]
            folders = [Path(), *(module.parent for module in modules)]
            found += [os.path.realpath(folder / name) for name in names for folder in folders]
    return [Path(os.path.relpath(path)) for path in dict.fromkeys(found) if os.path.isfile(path)]  # noqa: PTH113


@cache
def _scan(module: Path) -> tuple[bool, list[str]]:
    """Whether it calls a function such as `torch.load`, and the names of weights in it."""
    try:
        nodes = list(ast.walk(ast.parse(source_of(module))))
    except (SyntaxError, ValueError, OSError):  # The job that imports it will say where.
        return False, []
    calls = [ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call)]
    names = [name for node in nodes if _is_weights(name := _path_in(node))]
    return any("load" in call or "safe_open" in call for call in calls), names


def _path_in(node: ast.AST) -> str:
    """A text, or the texts at the end of `HERE / "weights" / "a.pt"` or `join(HERE, "weights", "a.pt")`."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        return "/".join(filter(None, map(_path_in, (node.left, node.right))))
    if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("join", "joinpath", "Path")):
        return "/".join(filter(None, map(_path_in, node.args)))
    return ""


def _in_options(settings: Any, inside: bool = False) -> Iterator[str]:
    if isinstance(settings, dict):
        for key, value in settings.items():
            yield from _in_options(value, inside or key == "options")
    elif isinstance(settings, list | tuple):
        for value in settings:
            yield from _in_options(value, inside)
    elif inside and isinstance(settings, str) and _is_weights(settings):
        yield settings


def _is_weights(name: str) -> bool:
    return name.lower().endswith(SUFFIXES) and name.isprintable()
