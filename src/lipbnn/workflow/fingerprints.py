"""Hashes of code that change with what it does, and not with its comments, layout, time stamps or location."""

import ast
import hashlib
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from lipbnn.settings.base import digest
from lipbnn.shipped import PACKAGE


@cache
def code_fingerprint(roots: tuple[str, ...], without: tuple[str, ...] = ()) -> str:
    """Hash the modules `roots` and all that they import from lipbnn, short of the modules and packages `without`."""
    return digest(sorted(map(file_fingerprint, code_files(roots, without))))


def file_fingerprint(file: Path) -> str:
    if file.suffix == ".c":
        return digest(re.sub(r"/\*.*?\*/", " ", file.read_text(encoding="utf-8"), flags=re.DOTALL).split())
    return _parsed(file)[0] if file.suffix == ".py" else content_hash(file)


def code_files(roots: Iterable[str], without: Iterable[str] = ()) -> set[Path]:
    """The files behind `code_fingerprint`. A root that is a package brings all its files, templates included."""
    barred = tuple(f"{_path(module)}/" for module in without)
    pending = [file for root in roots for file in (*_module_file(PACKAGE, root), *_folder_files(_path(root)))]
    found: set[Path] = set()
    while pending:
        file = pending.pop()
        if file in found or f"{file.with_suffix('')}/".startswith(barred):
            continue
        found.add(file)
        if file.suffix == ".py":
            pending.extend(filter(Path.is_file, [file.with_suffix(".c")]))  # The kernels that a module compiles.
            own = (name.removeprefix("lipbnn.") for name in _parsed(file)[1] if name.startswith("lipbnn."))
            pending.extend(imported for module in own for imported in _module_file(PACKAGE, module))
    return found


@cache
def plugin_files(plugin: Path) -> list[Path]:
    """A user's file, and the modules and packages in its folder that it imports, directly or not."""
    found = [plugin.resolve()]
    for file in found:
        imported: set[Path] = set()
        for name in _parsed(file)[1]:
            level, parts = len(name) - len(name.lstrip(".")), name.lstrip(".").split(".")
            folder = file.joinpath(*[".."] * level).resolve() if level else found[0].parent
            for length in range(1, len(parts) + 1):
                imported.update(_module_file(folder, ".".join(parts[:length])))
        found.extend(sorted(imported - set(found)))
    return found


@cache
def source_of(file: Path) -> bytes:
    """Read once, so that a job runs the very text that it has hashed."""
    return file.read_bytes()


@cache
def content_hash(path: Path) -> str:
    """Hash a file's bytes. An absent file has a hash too: the job that needs it says what is wrong."""
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()[:8]
    except OSError:
        return "absent"


def parse_source(source: bytes) -> tuple[str, set[str]]:
    """The hash of a module's syntax tree, and the dotted names that it imports.

    `ast.dump` will not do, because its text changes between Python versions.
    """
    words: list[str] = []
    imports: set[str] = set()

    def visit(node: Any) -> None:
        if isinstance(node, list):
            for item in node:
                visit(item)
        elif isinstance(node, ast.Constant):
            words.append(ascii(node.value))
        elif not isinstance(node, ast.AST):
            words.append(ascii(node))
        elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):  # A docstring.
            if isinstance(node, ast.Import | ast.ImportFrom):
                imports.update(_imported(node))
            elif isinstance(node, ast.Call) and "import_module" in vars(node.func).values():
                imports.update(str(name.value) for name in node.args[:1] if isinstance(name, ast.Constant))
            elif isinstance(node, ast.JoinedStr):  # Python 3.12 pads some f-strings with empty text.
                node.values = [part for part in node.values if getattr(part, "value", None) != ""]
            words.append(type(node).__name__)
            for field in node._fields:
                # Fields that a later Python adds are empty in code that an earlier one can run.
                if (value := getattr(node, field, None)) is not None and value != []:
                    words.append(field)
                    visit(value)
            words.append(")")

    visit(ast.parse(source).body)
    return hashlib.sha256(" ".join(words).encode()).hexdigest(), imports


@cache
def _parsed(file: Path) -> tuple[str, set[str]]:
    try:
        return parse_source(source_of(file))
    except (SyntaxError, ValueError, OSError):  # The job that imports it will say where.
        return content_hash(file), set()


def _imported(node: ast.Import | ast.ImportFrom) -> list[str]:
    names = [alias.name for alias in node.names]
    if isinstance(node, ast.Import):
        return names
    dots = "." * node.level
    if not node.module:
        return [dots + name for name in names]
    return [dots + node.module, *(f"{dots}{node.module}.{name}" for name in names)]


def _path(module: str) -> Path:
    return PACKAGE.joinpath(*module.split("."))


@cache
def _module_file(folder: Path, module: str) -> list[Path]:
    path = folder.joinpath(*module.split("."))
    return [file for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file()]


def _folder_files(folder: Path) -> list[Path]:
    files = (file for file in folder.rglob("*") if file.is_file())
    return [file for file in files if file.suffix != ".pyc" and file.name[0] != "." and file.name[-1] != "~"]
