"""How a study wants its results shown: its own tables, and the look of its figures."""

from typing import Any

from pydantic import Field, model_validator

from lipbnn.settings.base import Many, Settings, Text
from lipbnn.settings.claims import Filter

FIGURES = (
    *("measures", "frontier", "overview", "constant", "tradeoff", "strongest", "epsilon", "draws", "rivals"),
    *("prior-samples", "bracket", "certificate", "predictive", "shift", "roc", "margin", "histograms", "norms"),
    *("training", "examples"),
)
"""The kinds of figures."""


class ColumnSettings(Settings):
    metric: str
    """It gets a column for each radius and threat model."""
    heading: Text = ""
    """Its text. By default, the metric's name and unit."""
    where: Filter = {}
    """Replaces keys of the table's `where`."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"metric": value} if isinstance(value, str) else value


class TableSettings(Settings):
    title: Text = ""
    """The LaTeX caption. By default, that of its experiment or study."""
    experiment: Many[Text] = ()
    """Whose results are shown. By default, all."""
    rows: Many[str] = ()
    """Axes, `attack` or `epsilon`. Any other axis that varies is added."""
    columns: Many[ColumnSettings] = Field(min_length=1)
    """Metrics, each as a name or a mapping."""
    across: Many[str] = ()
    """Axes for whose values the columns are repeated."""
    where: Filter = {}
    """Values that the rows of `metrics.csv` must have. `attack` is `strongest` unless named here, in `rows` or in
    `across`."""
    bold: bool = True
    """Set each column's best mean in bold."""
    spread: bool = True
    """Show the spread over seeds."""


class FigureSettings(Settings):
    main: Text = ""
    """The `EXPERIMENT-KIND` that opens the report. By default, the first section's."""
    width: float | None = Field(None, ge=3, le=20)
    """In inches. By default, 7, or 4.2 for a single panel."""
    style: Many[Text] = ()
    """Matplotlib styles, by name or `.mplstyle` path, laid over lipbnn's in this order."""
