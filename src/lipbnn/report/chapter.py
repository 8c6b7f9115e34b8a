"""What the notebooks work with: a section's numbers, the tables and figures of the report, and new ones."""

import base64
import json
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import pandas as pd

from lipbnn.errors import LipbnnError
from lipbnn.report import exhibits, labels
from lipbnn.report.selection import Selection, read_selection
from lipbnn.report.tables.formats import to_html
from lipbnn.report.tables.origins import jobs_table
from lipbnn.report.tables.table import Table, tabulate
from lipbnn.report.tables.writing import make_tables
from lipbnn.results.reading import read_results, read_within
from lipbnn.settings.base import suggest

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("lipbnn.report", "page"), autoescape=True)
_PARTS: Any = _TEMPLATES.get_template("parts.html.j2", globals={"labels": labels, "to_html": to_html}).module
"""Its macros, which escape whatever they are given."""


class Html(str):
    """Text that a notebook shows as HTML."""

    def _repr_html_(self) -> str:
        return str(self)

    def __repr__(self) -> str:
        return "<HTML>"


@lru_cache(maxsize=1)
def _read(folder: Path, _written: int) -> tuple[Selection, list[Table]]:
    """The chapters of a report share one kernel."""
    found = read_selection(read_within(folder))
    return found, list(make_tables(found).values())


class Chapter:
    """One section of a study, or with no section the whole of it. An empty name stands for the first section."""

    def __init__(self, results: Path | str, section: str | None = None) -> None:
        self.results = read_results(results)
        self.folder, self._sections = self.results.folder, exhibits.sections(self.results.study)
        if section and section not in self._sections:
            raise LipbnnError(f"The study has no section '{section}'. {suggest(section, self._sections)}")
        self.section = "" if section is None else section or next(iter(self._sections))
        found, self._tables = _read(self.folder.resolve(), (self.folder / "metrics.csv").stat().st_mtime_ns)
        self._found = found.keep(lambda one: self.section in ("", one.experiment.section))
        self._figures = exhibits.items(self.folder / "figures")
        self._shown = exhibits.shown_figures(self._figures, self.results.study)
        # The findings have the main figure, and a study that defines no table lends them its first main one.
        own = [table for table in self._tables if table.kind == "own"]
        self._opening = own or [t for t in self._tables if t.kind in exhibits.MAIN_TABLES and not t.minor][:1]

    @property
    def metrics(self) -> pd.DataFrame:
        """Its rows of `metrics.csv`, without the columns that it does not use."""
        rows = self.results.metrics
        return rows[rows["experiment"].isin(self._found.values("experiment"))].dropna(axis="columns", how="all")

    @property
    def axes(self) -> list[str]:
        """Those that vary, or else the data set."""
        return self._found.axes or ["dataset"]

    def table(self, metrics: Sequence[str], rows: Sequence[str] = (), across: Sequence[str] = (), **only: Any) -> Html:
        """A table as a study file would define it. `only` keeps these values of other columns, as its `where` does."""
        return Html(_PARTS.table(tabulate(self._select(metrics, [*rows, *across], only), rows, across, bold=True)))

    def plot(
        self, metrics: Sequence[str], x: str, hue: str | None = None, style: str | None = None, **only: Any
    ) -> "Figure":
        """A figure in the report's style, with a panel for each metric, and for each axis that is left over."""
        from lipbnn.report.figures.panels import styled
        from lipbnn.report.figures.plot import plot

        found = self._select(metrics, [x, hue, style], only).keep(lambda one: one[x] is not None)
        with styled(self.results.study["figures"]):
            return plot(found, x, hue, style)

    def _select(self, metrics: Sequence[str], keys: Sequence[str | None], only: dict[str, Any]) -> Selection:
        wanted = {key: value if isinstance(value, list | tuple) else [value] for key, value in only.items()}
        found = self._found.of(*([metrics] if isinstance(metrics, str) else metrics)).where(wanted)
        if not found:
            raise LipbnnError(f"No result matches. The metrics here are: {', '.join(self.metrics['metric'].unique())}.")
        if unknown := [key for key in (*keys, *only) if key and key not in found[0].keys]:
            raise LipbnnError(f"There is no column '{unknown[0]}'. {suggest(unknown[0], found[0].keys)}")
        return found if "attack" in (*keys, *only) else found.strongest()

    def opening(self) -> Html:
        """The heading, and what the study file says of each experiment."""
        return Html(_PARTS.opening(self.section, self._sections[self.section]))

    def show(self, *kinds: str, folded: bool = False) -> Html:
        """The report's figures and tables of these kinds. The lesser ones come last, and are folded away."""
        shown, folds = [], []
        for kind in kinds:
            for item in self._figures:
                if (item["kind"], item["section"]) == (kind, self.section) and item not in self._shown[:1]:
                    if item in self._shown and not folded:
                        shown.append(self._figure(item))
                    else:
                        folds.append(_PARTS.fold(item["title"], self._figure(item), "Figure"))
            for table in self._tables:
                if (table.kind, table.section) == (kind, self.section) and all(table is not t for t in self._opening):
                    if table.minor or folded:
                        folds.append(_PARTS.fold(table.short_title, _PARTS.table(table), "Table"))
                    else:
                        shown.append(_PARTS.table(table))
        return Html("".join([*shown, *folds]))

    def findings(self) -> Html:
        """The main figure, the verdicts and the study's own tables. How they came about is folded away."""
        figure = "".join(self._figure(item, item.get("conditions", "")) for item in self._shown[:1])
        verdicts = self.show("verdicts") + self.show("claims", "protocol", "claim_cells", folded=not self.results.trial)
        tables = "".join(_PARTS.table(table, table.title) for table in self._opening)
        return Html(figure + verdicts + tables)

    def description(self) -> Html:
        """What the study file says of the whole study."""
        return Html(_PARTS.paragraphs(self.results.study["description"]))

    def plugins(self) -> Html:
        """The docstring of each plug-in."""
        return Html(_PARTS.plugins(docstrings) if (docstrings := self.results.study["plugins"]) else "")

    def agreement(self) -> Html:
        """Whether this run came out as the reference did."""
        agrees = self.results.reference["agrees"]
        return Html("" if self.results.trial or agrees.empty else _PARTS.agreement(agrees))

    def provenance(self) -> Html:
        """Code, machines, versions and data."""
        record = self.results.provenance
        settings = json.dumps({key: record[key] for key in ("config", "settings")}, indent=2, ensure_ascii=False)
        return Html(_PARTS.provenance(record, jobs_table(record), settings))

    def _figure(self, item: exhibits.Item, conditions: str = "") -> str:
        """`conditions` are the end of its caption, and are folded away."""
        png = base64.b64encode((self.folder / "figures" / f"{item['name']}.png").read_bytes()).decode()
        return _PARTS.figure(item, png, conditions)
