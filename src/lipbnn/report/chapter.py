"""What the notebooks work with: a section's numbers, the tables and figures of the report, and new ones."""

import base64
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from lipbnn.errors import LipbnnError
from lipbnn.report import exhibits, labels
from lipbnn.report.measurements import Experiment, Measurement, read_experiments, select, strongest, where
from lipbnn.report.tables.formats import to_html
from lipbnn.report.tables.table import Table, tabulate
from lipbnn.report.tables.writing import MAIN, make_tables
from lipbnn.results.reading import read_results, read_within
from lipbnn.settings.base import suggest

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PIXELS_PER_INCH = 130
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
        grouped.setdefault(experiment["settings"]["report"]["section"], {})[name] = experiment
    return grouped


def descriptions(section: str, experiments: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """What the study file says of each experiment, after its title, which is empty if it is the section's."""
    for experiment in experiments.values():
        title, description = experiment["settings"]["title"], experiment["settings"]["description"]
        if description:
            yield "" if title == section else title, description


@lru_cache(maxsize=1)
def _read(folder: Path, _written: int) -> tuple[list[Experiment], list[Table]]:
    """The chapters of a report share one kernel."""
    experiments = read_experiments(read_within(folder))
    return experiments, list(make_tables(experiments).values())


class Chapter:
    """One section of a study, or with no section the whole of it. An empty name stands for the first section."""

    def __init__(self, results: Path | str, section: str | None = None) -> None:
        self.results = read_results(results)
        self.folder, self._sections = self.results.folder, sections(self.results.study)
        if section and section not in self._sections:
            raise LipbnnError(f"The study has no section '{section}'. {suggest(section, self._sections)}")
        self.section = "" if section is None else section or next(iter(self._sections))
        experiments, self._tables = _read(self.folder.resolve(), (self.folder / "metrics.csv").stat().st_mtime_ns)
        self._experiments = [experiment for experiment in experiments if self.section in ("", experiment.section)]
        self._figures = exhibits.items(self.folder / "figures")
        self._shown = exhibits.shown_figures(self._figures, self.results.study)
        # The findings have the main figure, and a study that defines no table lends them its first main one.
        own = [table for table in self._tables if table.kind == "own"]
        self._opening = own or [table for table in self._tables if table.kind in MAIN and not table.minor][:1]

    @property
    def metrics(self) -> pd.DataFrame:
        """Its rows of `metrics.csv`, without the columns that it does not use."""
        rows = self.results.metrics
        return rows[rows["experiment"].isin([e.name for e in self._experiments])].dropna(axis="columns", how="all")

    @property
    def axes(self) -> list[str]:
        """Those that vary, or else the data set."""
        return list(dict.fromkeys(axis for experiment in self._experiments for axis in experiment.axes)) or ["dataset"]

    def table(self, metrics: Sequence[str], rows: Sequence[str] = (), across: Sequence[str] = (), **only: Any) -> Html:
        """A table as a study file would define it. `only` keeps these values of other columns, as its `where` does."""
        return Html(_table(tabulate(self._select(metrics, [*rows, *across], only), rows, across, bold=True)))

    def plot(
        self, metrics: Sequence[str], x: str, hue: str | None = None, style: str | None = None, **only: Any
    ) -> "Figure":
        """A figure in the report's style, with a panel for each metric, and for each axis that is left over."""
        from lipbnn.report.figures.panels import styled
        from lipbnn.report.figures.plot import plot

        found = [one for one in self._select(metrics, [x, hue, style], only) if one[x] is not None]
        with styled(self.results.study["figures"]):
            return plot(found, x, hue, style)

    def _select(self, metrics: Sequence[str], keys: Sequence[str | None], only: dict[str, Any]) -> list[Measurement]:
        wanted = {key: value if isinstance(value, list | tuple) else [value] for key, value in only.items()}
        found = where(select(self._experiments, *([metrics] if isinstance(metrics, str) else metrics)), wanted)
        if not found:
            raise LipbnnError(f"No result matches. The metrics here are: {', '.join(self.metrics['metric'].unique())}.")
        if unknown := [key for key in (*keys, *only) if key and key not in found[0].keys]:
            raise LipbnnError(f"There is no column '{unknown[0]}'. {suggest(unknown[0], found[0].keys)}")
        return found if "attack" in (*keys, *only) else strongest(found)

    def opening(self) -> Html:
        """The heading, and what the study file says of each experiment."""
        parts = [f"<h2>{escape(self.section)}</h2>"]
        for title, description in descriptions(self.section, self._sections[self.section]):
            parts.append(paragraphs(description, title and f"<strong>{_sentence(title)}</strong> "))
        return Html("".join(parts))

    def show(self, *kinds: str, folded: bool = False) -> Html:
        """The report's figures and tables of these kinds. The lesser ones come last, and are folded away."""
        shown, folds = [], []
        for kind in kinds:
            for item in self._figures:
                if (item["kind"], item["section"]) == (kind, self.section) and item not in self._shown[:1]:
                    if item in self._shown and not folded:
                        shown.append(self._figure(item))
                    else:
                        folds.append(fold(item["title"], self._figure(item), "Figure"))
            for table in self._tables:
                if (table.kind, table.section) == (kind, self.section) and all(table is not t for t in self._opening):
                    if table.minor or folded:
                        folds.append(fold(short_title(table), _table(table), "Table"))
                    else:
                        shown.append(_table(table))
        return Html("".join([*shown, *folds]))

    def findings(self) -> Html:
        """The main figure, the verdicts and the study's own tables. How they came about is folded away."""
        figure = "".join(self._figure(item, is_main=True) for item in self._shown[:1])
        verdicts = self.show("verdicts") + self.show("claims", "protocol", "claim_cells", folded=not self.results.trial)
        tables = "".join(_table(table, table.title) for table in self._opening)
        return Html(figure + verdicts + tables)

    def description(self) -> Html:
        """What the study file says of the whole study."""
        return Html(paragraphs(self.results.study["description"]))

    def plugins(self) -> Html:
        """The docstring of each plug-in."""
        entries = []
        for name, text in self.results.study["plugins"].items():
            file, _, attribute = name.rpartition(":")
            described = paragraphs(text) or "<p>It has no docstring, from which it would be described here.</p>"
            entries.append(f"<dt>{escape(attribute)} <small>{escape(Path(file).name)}</small></dt><dd>{described}</dd>")
        return Html(f'<dl class="plugins">{"".join(entries)}</dl>' if entries else "")

    def agreement(self) -> Html:
        """Whether this run came out as the reference did."""
        if self.results.trial or (agrees := self.results.reference["agrees"]).empty:
            return Html()
        mark, lead = ("holds", "This run agrees with") if agrees.all() else ("fails", "This run departs from")
        return Html(
            f'<p class="notice {mark}"><strong>{lead} the reference results.</strong> {agrees.sum():,} of the '
            f"{len(agrees):,} means that both have lie within the tolerance. The appendix has the details.</p>"
        )

    def _figure(self, item: exhibits.Item, is_main: bool = False) -> str:
        caption, conditions = exhibits.split_caption(item) if is_main else (item["caption"], "")
        notes = _notes(caption) + (conditions and fold("Conditions", f'<p class="notes">{escape(conditions)}</p>'))
        png = base64.b64encode((self.folder / "figures" / f"{item['name']}.png").read_bytes()).decode()
        width, height = (round(_PIXELS_PER_INCH * side) for side in item["inches"])
        return (
            f'<figure><img alt="{escape(item["title"])}" width="{width}" height="{height}" '
            f'src="data:image/png;base64,{png}">'
            f"<figcaption>{_title('Figure', item['title'])}</figcaption>{notes}</figure>"
        )


def _table(table: Table, title: str = "") -> str:
    return (
        f'<figure class="{table.kind}"><figcaption>{_title("Table", title or short_title(table))}</figcaption>'
        f'<div class="scroll" tabindex="0">{to_html(table)}</div>{_notes(table.caption)}</figure>'
    )


def _notes(caption: str) -> str:
    notes = f'<p class="notes">{escape(caption)}</p>'
    return fold("Notes", notes) if len(caption) > _LONGEST_NOTES else notes


def _title(word: str, title: str) -> str:
    """The page gives the number, because only it knows what comes before."""
    return f'<b class="number">{word}</b> <b>{title and _sentence(title)}</b>'


def short_title(table: Table) -> str:
    """Without the section's title, under which it stands."""
    rest = table.section and re.fullmatch(rf"{re.escape(table.section)}(?:[:,]|(?<=[?!.:])) (.+)", table.title)
    return labels.sentence_case(rest[1]) if rest else table.title


def _sentence(title: str) -> str:
    return escape(title if title.endswith((".", "?", "!")) else f"{title}.")


def fold(summary: str, content: str, word: str = "") -> str:
    """`content` behind the text `summary`. With `word`, that follows the number of the table or figure."""
    lead = f'<span class="next">{word}</span> ' * bool(word)
    return f"<details><summary>{lead}{escape(summary)}</summary>{content}</details>"


def paragraphs(text: str, lead: str = "") -> str:
    """A user's text as HTML, after the HTML in `lead`. Blank lines part its paragraphs."""
    parts = [escape(part) for part in text.split("\n\n") if part.strip()]
    return f"<p>{lead}{'</p><p>'.join(parts)}</p>" if parts else ""
