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
    """By default, the metric's name and unit."""
    where: Filter = {}
    """As the table's `where`, whose keys it replaces."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"metric": value} if isinstance(value, str) else value


class TableSettings(Settings):
    title: Text = ""
    """The caption of the LaTeX float. By default, the title of its experiment or study, or else what it shows."""
    experiment: Many[Text] = ()
    """The experiments whose results are shown. By default, all."""
    rows: Many[str] = ()
    """The axes that label the rows, or `attack` or `epsilon`. Any other axis that varies is added after them."""
    columns: Many[ColumnSettings] = Field(min_length=1)
    """Metrics, each as a name or a mapping."""
    across: Many[str] = ()
    """Axes for each of whose values the columns are repeated, such as `dataset`."""
    where: Filter = {}
    """Keep only these values of an axis, of `epsilon`, `attack`, `norm` or another column of `metrics.csv`.
    `attack` is `strongest` unless it is named here, in `rows` or in `across`."""
    bold: bool = True
    """Set the best mean of each column in bold."""
    spread: bool = True
    """Show the spread over seeds beside each mean."""


class FigureSettings(Settings):
    main: Text = ""
    """The figure that opens the report, by the name of its file: `EXPERIMENT-KIND`. By default, the first section's."""
    width: float | None = Field(None, ge=3, le=20)
    """In inches, for every figure. By default 7, the text of a two-column paper, and 4.2 for a single panel."""
    style: Many[Text] = ()
    """Matplotlib styles, by name or as paths of `.mplstyle` files, laid over lipbnn's own in this order."""
