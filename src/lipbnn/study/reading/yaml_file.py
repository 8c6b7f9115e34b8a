"""YAML as people mean it: `1e-3` is a number, `010` is ten, a date is text and a repeated key is a mistake."""

import re
from pathlib import Path
from typing import Any

import yaml

from lipbnn.settings import limits
from lipbnn.study.reading.places import Place

_WHOLE = re.compile(r"[-+]?\d+(_\d+)*", re.ASCII)
_NUMBER = re.compile(r"[-+]?(\d+(_\d+)*\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_PROSE = {"title", "description", "cost", "section", "id", "words", "source", "note", "protocol", "extends"}
"""Keys whose values stay as typed, even if they read `No` or `1.10`."""
_TAG = "tag:yaml.org,2002:"
_LOADER = yaml.CSafeLoader
"""libyaml allows tabs between words. ruamel.yaml's loader with lines does not, is slower, and reads `no` as text."""
_STRAY_CHARACTERS = {
    r"^ *\t": "YAML cannot be indented with tabs. Use spaces.",
    r"(^ *|:)\xa0": "this line has a no-break space, as text copied from a web page does. Type a plain space.",
    r"^```": "this line is Markdown, not YAML. Remove it.",
}
_ADVICE = {
    "mapping values are not allowed": "Check the indentation, and put quotes around text that contains ': '.",
    "cannot start any token": "Put quotes around text that starts with such a character.",
    "escape": "Put text with backslashes in single quotes.",
    "another document": "Remove this `---`: a file holds one study.",
}


def read_yaml(path: Path) -> Any:
    """The file's content, in which every key and every text is a `Word`."""
    try:
        content = path.read_bytes()
        _check_size(path, content)
        node = yaml.compose(content, _LOADER)
        return None if node is None else _convert(node, Place(path))
    except OSError as error:
        raise Place(path).error(f"cannot be read: {error.strerror}.") from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise Place(path, line).error("this is not UTF-8 text. Save the study as YAML, in UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(path, content, error) from None
    except RecursionError:
        raise Place(path).error(f"its aliases lie deeper than the limit of {limits.YAML_DEPTH} levels.") from None


def scalar(text: str, place: Place) -> Any:
    """A number if `text` spells one, and otherwise the text."""
    if _WHOLE.fullmatch(text):
        if len(text) > limits.DIGITS:
            raise place.error(f"this number has {len(text):,} digits, and the limit is {limits.DIGITS}.")
        return int(text)
    return float(text) if _NUMBER.fullmatch(text) else place.word(text)


def _check_size(path: Path, content: bytes) -> None:
    """Count what the file would be with its aliases spelled out, without spelling them out."""
    total = 0
    sizes: dict[str | None, int] = {}
    within: list[tuple[str | None, int]] = []  # The open lists and mappings: each one's anchor, and the total before.
    for event in yaml.parse(content, _LOADER):
        place = Place(path, event.start_mark.line + 1 if event.start_mark else 0)
        if isinstance(event, yaml.AliasEvent):
            if any(event.anchor == anchor for anchor, _ in within):
                raise place.error("an anchor contains itself. Remove the alias inside it.")
            total += sizes.get(event.anchor, 0)
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // 100
            total += sizes[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            within.append((event.anchor, total))
            total += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = within.pop()
            sizes[anchor] = total - before
        if len(within) > limits.YAML_DEPTH:
            raise place.error(f"lists and mappings lie deeper here than the limit of {limits.YAML_DEPTH} levels.")
        if total > limits.YAML_VALUES:
            raise place.error(
                f"with its aliases spelled out, the file has more than the limit of {limits.YAML_VALUES:,} values. "
                "Use fewer aliases within aliases, or shorter lists."
            )


def _syntax_error(path: Path, content: bytes, error: yaml.MarkedYAMLError) -> Exception:
    place = Place(path, error.problem_mark.line + 1 if error.problem_mark else 0)
    lines = content.decode(errors="replace").split("\n")
    for number in (place.line, place.line - 1):  # The parser may stumble only on the next line.
        for pattern, cause in _STRAY_CHARACTERS.items():
            if re.search(pattern, "".join(lines[number - 1 : number])):
                return Place(path, number).error(cause)
    problem = error.problem or "this is not YAML"
    start = f" from line {error.context_mark.line + 1} on" if error.context_mark else ""
    general = f"Check the indentation, brackets and quotes{start}."
    return place.error(f"{problem}. {next((advice for sign, advice in _ADVICE.items() if sign in problem), general)}")


def _convert(node: yaml.Node, outer: Place, prose: bool = False) -> Any:
    place = Place(outer.file, node.start_mark.line + 1, outer.key)
    if not node.tag.startswith(_TAG) or node.tag.startswith(f"{_TAG}python"):
        raise place.error("YAML tags are not supported. Put quotes around text that starts with '!'.")
    if isinstance(node, yaml.MappingNode):
        return _mapping(node, place)
    if isinstance(node, yaml.SequenceNode):
        return [_convert(item, place) for item in node.value]
    if node.tag == f"{_TAG}null":
        return None
    if "\0" in node.value:
        raise place.error(f"`\\0` in double quotes is the null character. {_ADVICE['escape']}")
    if prose or getattr(node, "style", None):
        return place.word(node.value)
    if node.tag == f"{_TAG}bool":
        return node.value.lower() in ("true", "yes", "on")
    return scalar(node.value, place)


def _mapping(node: yaml.MappingNode, outer: Place) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    content: dict[str, Any] = {}
    lines: dict[str, int] = {}
    for key, value in node.value:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode):
            raise Place(outer.file, line, outer.key).error("a key should be a single word.")
        place = Place(outer.file, line, f"{outer.key}.{key.value}" if outer.key else key.value)
        if key.value in lines:
            raise place.error(f"this key is already on line {lines[key.value]}. Keep one of the two.")
        lines[key.value] = line
        converted = _convert(value, place, prose=key.value in _PROSE and ".options" not in outer.key)
        if key.tag != f"{_TAG}merge":
            content[place.word(key.value)] = converted
            continue
        for shared in converted if isinstance(converted, list) else [converted]:
            if not isinstance(shared, dict):
                raise place.error("only a mapping can be merged.")
            merged = {**shared, **merged}
    return {key: value for key, value in merged.items() if key not in content} | content
