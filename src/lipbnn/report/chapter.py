"""What the notebooks call to show a study's stored tables and figures.

A kernel imports this, so it needs neither pandas nor matplotlib.
"""

import base64
import csv
import re
from collections.abc import Callable, Iterable, Iterator
from html import escape
from pathlib import Path
from typing import Any

from lipbnn.files import read_json

Item = dict[str, Any]
"""An entry of `tables/index.json` or `figures/index.json`."""
_PIXELS_PER_INCH = 118
_LONGEST_NOTES = 900


class Html(str):
    """Text that a notebook shows as HTML."""

    def _repr_html_(self) -> str:
        return str(self)

    def __repr__(self) -> str:
        return "<HTML>"


def sections(study: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The study's experiments, by section and name."""
    grouped: dict[str, dict[str, Any]] = {}
    for name, experiment in study["experiments"].items():
        settings = experiment["settings"]
        grouped.setdefault(settings["report"]["section"] or settings["title"] or name, {})[name] = experiment
    return grouped


def descriptions(section: str, experiments: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """What the study file says of each experiment, after its title, which is empty if it is the section's."""
    for name, experiment in experiments.items():
        title, description = experiment["settings"]["title"] or name, experiment["settings"]["description"]
        if description:
            yield "" if title == section else title, description


class Chapter:
    """The tables and figures of one section, or with no section those of the whole study."""

    def __init__(self, results: Path | str, section: str | None = None) -> None:
        self.folder = Path(results)
        self._study = read_json(self.folder / "study.json")
        grouped = sections(self._study)
        self.section = "" if section is None else section or next(iter(grouped))
        self.experiments = grouped[self.section] if self.section else {}
        self._index = {part: read_json(self.folder / part / "index.json")["items"] for part in ("tables", "figures")}
        self._left = {
            part: [item for item in items if self.section == ("" if item["kind"] == "settings" else item["section"])]
            for part, items in self._index.items()
        }
        self.kinds = {item["kind"] for items in self._left.values() for item in items}

    @property
    def adaptive(self) -> bool:
        """Whether the adaptive attack was run."""
        return any(a["method"] == "adaptive" for e in self.experiments.values() for a in e["settings"]["attacks"])

    def introduces(self, kind: str) -> bool:
        """Whether no earlier chapter has a figure of this kind."""
        having = {item["section"] for item in self._index["figures"] if item["kind"] == kind}
        return self.section == next((section for section in sections(self._study) if section in having), None)

    def opening(self) -> Html:
        """The heading, and what the study file says of each experiment."""
        parts = [f"<h2>{escape(self.section)}</h2>"]
        for title, description in descriptions(self.section, self.experiments):
            parts.append(paragraphs(description, title and f"<strong>{_sentence(title)}</strong> "))
        return Html("".join(parts))

    def tables(self, *kinds: str, folded: bool = False, most: int = 4) -> Html:
        """The tables of these kinds. If there are more than `most`, all but the first two are folded away."""
        items = self._take("tables", kinds)
        return _series("Table", items, self._table, 0 if folded else len(items) if len(items) <= most else 2)

    def figures(self, *kinds: str, folded: bool = False) -> Html:
        """The first figure of each kind, with those of the other experiments folded away below it."""
        series = (_series("Figure", self._take("figures", [kind]), self._figure, int(not folded)) for kind in kinds)
        return Html("".join(series))

    def rest(self) -> Html:
        """Folded, whatever the chapter has not shown yet."""
        tables, figures = (dict.fromkeys(item["kind"] for item in self._left[part]) for part in ("tables", "figures"))
        return Html(self.tables(*tables, folded=True) + self.figures(*figures, folded=True))

    def findings(self) -> Html:
        """The verdicts and the study's own tables, or the first main table of a study that has neither."""
        main = [item for item in self._index["tables"] if item["kind"] in ("metrics", "attacks")]
        own = self.tables("claims") + self.tables("own", most=len(self._index["tables"]))
        return Html(own or "".join(map(self._table, main[:1])))

    def plugins(self) -> Html:
        """The docstring of each plug-in."""
        entries = []
        for name, text in self._study.get("plugins", {}).items():
            file, _, attribute = name.rpartition(":")
            described = paragraphs(text) or "<p>It has no docstring, from which it would be described here.</p>"
            entries.append(f"<dt>{escape(attribute)} <small>{escape(Path(file).name)}</small></dt><dd>{described}</dd>")
        return Html(f'<dl class="plugins">{"".join(entries)}</dl>' if entries else "")

    def agreement(self) -> Html:
        """Whether this run came out as the reference did."""
        if self._study.get("trial"):
            return Html()
        with (self.folder / "reference.csv").open(encoding="utf-8", newline="") as file:
            agrees = [row["agrees"].lower() == "true" for row in csv.DictReader(file)]
        if not agrees:
            return Html()
        mark, lead = ("holds", "This run agrees with") if all(agrees) else ("fails", "This run departs from")
        return Html(
            f'<p class="notice {mark}"><strong>{lead} the reference results.</strong> {sum(agrees):,} of the '
            f"{len(agrees):,} means that both have lie within the tolerance. The appendix has the details.</p>"
        )

    def _take(self, part: str, kinds: Iterable[str]) -> list[Item]:
        taken = [item for kind in kinds for item in self._left[part] if item["kind"] == kind]
        self._left[part] = [item for item in self._left[part] if item not in taken]
        return taken

    def _table(self, item: Item) -> str:
        table = (self.folder / "tables" / f"{item['name']}.html").read_text(encoding="utf-8")
        notes = f'<p class="notes">{escape(item["caption"])}</p>'
        if len(item["caption"]) > _LONGEST_NOTES:
            notes = fold("Notes on this table", notes)
        return (
            f'<figure class="{item["kind"]}"><figcaption>{_title("Table", item)}</figcaption>'
            f'<div class="scroll" tabindex="0">{table}</div>{notes}</figure>'
        )

    def _figure(self, item: Item) -> str:
        png = base64.b64encode((self.folder / "figures" / f"{item['name']}.png").read_bytes()).decode()
        width, height = (round(_PIXELS_PER_INCH * side) for side in item["inches"])
        return (
            f'<figure><img alt="{escape(item["title"])}" width="{width}" height="{height}" '
            f'src="data:image/png;base64,{png}">'
            f"<figcaption>{_title('Figure', item)} {escape(item['caption'])}</figcaption></figure>"
        )


def _series(word: str, items: list[Item], show: Callable[[Item], str], unfolded: int) -> Html:
    folds = (fold(short_title(item), show(item), f'<span class="next">{word}</span> ') for item in items[unfolded:])
    return Html("".join([*map(show, items[:unfolded]), *folds]))


def _title(word: str, item: Item) -> str:
    """The page gives the number, because only it knows what comes before."""
    return f'<b class="number">{word}</b> <b>{_sentence(short_title(item))}</b>'


def short_title(item: Item) -> str:
    """Without the section's title, for an item that stands under it. The settings stand in a chapter of their own."""
    title, section = str(item["title"]), item["section"]
    rest = re.fullmatch(rf"{re.escape(section)}(?:[:,]|(?<=[?!.:])) (.+)", title)
    if not rest or item["kind"] == "settings":
        return title
    return rest[1][0].upper() + rest[1][1:] if rest[1][0].isascii() else rest[1]


def _sentence(title: str) -> str:
    return escape(title if title.endswith((".", "?", "!")) else f"{title}.")


def fold(summary: str, content: str, lead: str = "") -> str:
    """`content` behind the text `summary`, which follows the HTML in `lead`."""
    return f"<details><summary>{lead}{escape(summary)}</summary>{content}</details>"


def paragraphs(text: str, lead: str = "") -> str:
    """A user's text as HTML, after the HTML in `lead`. Blank lines part its paragraphs."""
    parts = [escape(part) for part in text.split("\n\n") if part.strip()]
    return f"<p>{lead}{'</p><p>'.join(parts)}</p>" if parts else ""
