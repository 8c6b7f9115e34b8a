"""Finds a part of the method by its name: among the built-in ones, or in a user's Python file."""

import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from lipbnn.errors import LipbnnError
from lipbnn.settings.base import digest
from lipbnn.settings.component import plugin_parts


def find(name: str, built_in: Mapping[str, Any], folder: Path = Path()) -> Any:
    return built_in[name] if name in built_in else load_plugin(name, folder)


def load_plugin(name: str, folder: Path = Path()) -> Any:
    """The object that `file.py:object` names. A relative file is sought in `folder`."""
    parts = plugin_parts(name)
    if parts is None:
        raise LipbnnError(f"'{name}' is neither built in nor of the form file.py:object.")
    path, attribute = (folder / parts[0]).resolve(), parts[1]
    module = _import(path)
    if not hasattr(module, attribute):
        raise LipbnnError(f"{path} defines no '{attribute}'.")
    return getattr(module, attribute)


def _import(path: Path) -> ModuleType:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise LipbnnError(f"Cannot read the plug-in file {path}: {error.strerror}.") from error
    # Keyed by content and run from source: cached byte code misses an edit made within the same second.
    name = f"lipbnn_plugin_{digest([str(path), source.hex()])}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        try:
            exec(compile(source, path, "exec"), module.__dict__)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
