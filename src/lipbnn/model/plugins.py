"""Finds a part of the method by its name: among the built-in ones, or in a user's Python file.

Each folder of plug-ins is a private package, so two folders may each have a `utils.py`. Its modules run from their
source, because cached byte code misses an edit that keeps a file's size and time stamp.
"""

import builtins
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from lipbnn.errors import LipbnnError
from lipbnn.settings.base import digest
from lipbnn.settings.component import plugin_parts

PLANNED_SOURCES: dict[Path, bytes] = {}
"""A job runs these texts, which it has checked, whatever happens to their files meanwhile."""

_FOLDERS: dict[str, str] = {}
"""By the name of their package."""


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
        source = _source(path)
    except OSError as error:
        raise LipbnnError(f"Cannot read the plug-in file {path}: {error.strerror}.") from error
    name = f"{_package(str(path.parent))}.plugin_{digest([path.name, source.hex()])}"
    if name not in sys.modules:
        loader = _Loader(name, str(path))
        module = sys.modules[name] = module_from_spec(ModuleSpec(name, loader, origin=str(path)))
        module.__file__ = str(path)
        try:
            loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _source(path: Path) -> bytes:
    return PLANNED_SOURCES[path] if path in PLANNED_SOURCES else path.read_bytes()


@cache
def _package(folder: str) -> str:
    name = f"lipbnn_plugins_{digest(folder)}"
    spec = ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = [folder]
    sys.modules[name], _FOLDERS[name] = module_from_spec(spec), folder
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    sys.path.append(folder)  # For `importlib` and `pickle`, which take no `import` statement.
    return name


def _is_beside(module: str, folder: str) -> bool:
    """An installed module comes before a neighbour of its name, but one in the working directory does not."""
    if module in sys.stdlib_module_names or PathFinder.find_spec(module, [folder]) is None:
        return False
    installed = PathFinder.find_spec(
        module, [p for p in sys.path if p not in ("", str(Path.cwd()), *_FOLDERS.values())]
    )
    return installed is None and module != "lipbnn"


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.partition(".")[0] in _FOLDERS else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        return compile(_source(Path(self.path).resolve()), self.path, "exec")

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import_statement}
        super().exec_module(module)

    def _import_statement(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        package, top = self.name.partition(".")[0], name.partition(".")[0]
        if level or not _is_beside(top, _FOLDERS[package]):
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{package}.{top}"]
