"""Finding a user's `file.py:object` without running the file."""

import ast
from functools import cache
from pathlib import Path
from typing import Any

from lipbnn.settings.base import suggest
from lipbnn.settings.component import plugin_parts
from lipbnn.study.reading.places import Place, Word, is_file

_FREE_TEXT = {"title", "description", "options", "report"}
_parsed = cache(ast.parse)  # Every cell of a grid asks.


def with_plugins_found(content: Any) -> Any:
    """`content` with each plug-in checked, and its path seen from the working directory."""
    if isinstance(content, dict):
        return {
            key: value if _FREE_TEXT & set(key.split(".")) else with_plugins_found(value)
            for key, value in content.items()
        }
    if isinstance(content, list):
        return [with_plugins_found(item) for item in content]
    if isinstance(content, Word) and (parts := plugin_parts(content)):
        file = content.place.path(parts[0])
        _check(file, parts[1], content.place)
        return content.place.word(f"{file}:{parts[1]}")
    return content


def option_names(file: Path, name: str, given: int) -> list[str] | None:
    """The parameters that follow the `given` ones, which lipbnn passes. None if the source does not tell."""
    found = _definition(_parsed(file.read_bytes()), name)
    if isinstance(found, ast.ClassDef):
        found, given = _definition(found, "__init__"), given + 1
    if not isinstance(found, ast.FunctionDef) or found.args.kwarg:
        return None
    positional = [*found.args.posonlyargs, *found.args.args]
    return [parameter.arg for parameter in (*positional[given:], *found.args.kwonlyargs)]


def lacks_method(file: Path, name: str, method: str) -> bool:
    """False if the source does not tell, as for a class that inherits."""
    found = _definition(_parsed(file.read_bytes()), name)
    return isinstance(found, ast.ClassDef) and not found.bases and method not in ast.unparse(found)


def docstring(file: Path, name: str) -> str:
    defined = (node for node in _parsed(file.read_bytes()).body if isinstance(node, ast.FunctionDef | ast.ClassDef))
    return {node.name: ast.get_docstring(node) for node in defined}.get(name) or ""


@cache
def _definition(scope: ast.Module | ast.ClassDef, name: str) -> ast.FunctionDef | ast.ClassDef | None:
    """The last word on `name`, if that is a plain definition. A decorator may change the signature."""
    last = next((node for node in reversed(scope.body) if name in _bound_names(node)), None)
    return last if isinstance(last, ast.FunctionDef | ast.ClassDef) and not last.decorator_list else None


def _check(file: Path, name: str, place: Place) -> None:
    if not is_file(file):
        raise place.error(f"there is no file {file}. Give its path from the folder of the study file.")
    try:
        tree = _parsed(file.read_bytes())
    except SyntaxError as error:
        raise place.error(f"{Place(file, error.lineno or 0)} is not valid Python: {error.msg}.") from None
    except (OSError, ValueError) as error:
        raise place.error(f"{file} cannot be read: {error}.") from None
    names = _bound_names(tree)
    if name not in names and not {"*", "__getattr__"} & set(names):
        own = [node.name for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
        raise place.error(f"{file} does not define '{name}'. {suggest(name, own) if own else 'Add it there.'}")


def _bound_names(node: ast.AST) -> list[str]:
    """The names that a module defines, assigns or imports, also under `if` and `try`."""
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return [node.name]
    if isinstance(node, ast.alias):
        return [node.asname or node.name]
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        return [node.id]
    return [name for child in ast.iter_child_nodes(node) for name in _bound_names(child)]
