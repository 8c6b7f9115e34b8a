"""A claim as data: its words, the comparisons that test it, and the rule that decides each."""

from typing import Literal, Self

from pydantic import Field, model_validator

from lipbnn.settings.base import Many, Settings, Text

Filter = dict[str, Many[bool | float | str | None]]
"""Columns of `metrics.csv`, each with the values to keep."""

FILTERS = ("where", "treatment", "control")


class Comparison(Settings):
    protocol: Text = "paper"
    """Names this way to test the claim."""
    experiment: Many[Text] = ()
    """Whose rows are used. By default, all."""
    metric: str
    """What is compared."""
    upper: str | None = None
    """If `metric` is only a lower bound: the metric that bounds from above."""
    where: Filter = {}
    """Values that the rows of `metrics.csv` must have."""
    treatment: Filter = {}
    """The rows from which `control` is subtracted. It may replace `experiment` and `metric`."""
    control: Filter = {}
    """The rows that are subtracted, seed by seed. Without this or `along`, the value itself is tested."""
    along: str | None = None
    """Instead of those two: compare each value of this column with the next smaller one."""
    each: Many[str] = ()
    """Test every combination of these columns apart. The least favourable decides."""
    across: str | None = None
    """A column of plausible settings, whose verdicts are counted."""
    effect: Literal["difference", "ratio"] = "difference"
    """`difference`, or a geometric mean `ratio`."""
    above: float | None = None
    """It holds if the whole 95% interval lies above this."""
    below: float | None = None
    """Likewise below. With both, the interval must lie between them."""
    guessed: bool = False
    """The source omits needed settings, so a failure is `not reproduced`."""
    note: Text = ""
    """What it measures, in a few words and with no result."""

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if self.above is None and self.below is None:
            raise ValueError("needs `above` or `below`, or both for a claim of equivalence")
        if self.above is not None and self.below is not None and self.above >= self.below:
            raise ValueError("has both `above` and `below`, so `above` must be the smaller: the effect lies between")
        if self.along and (self.treatment or self.control):
            raise ValueError("takes either `along` or `treatment` and `control`")
        if self.upper and self.replaces_metric:
            raise ValueError("has `upper`, so no filter may replace its `metric`")
        return self

    @property
    def replaces_metric(self) -> bool:
        return any("metric" in getattr(self, key) for key in FILTERS)

    @property
    def named_metrics(self) -> list[tuple[str, str]]:
        """Each name, after the key that has it."""
        filtered = [(key, str(name)) for key in FILTERS for name in getattr(self, key).get("metric", ())]
        return [("metric", self.metric), ("upper", self.upper or self.metric), *filtered]

    @property
    def named_experiments(self) -> list[tuple[str, str]]:
        """Each name, after the key that has it."""
        filtered = [(key, name) for key in FILTERS for name in getattr(self, key).get("experiment", ())]
        named = [*(("experiment", name) for name in self.experiment), *filtered]
        return [(key, f"{name:g}" if isinstance(name, float) else str(name)) for key, name in named]

    @property
    def experiments(self) -> set[str]:
        """Those that it names under any key. If it names none, it is about all."""
        return {name for _, name in self.named_experiments}

    @property
    def split_by(self) -> tuple[str, ...]:
        return (self.across, *self.each) if self.across else self.each


def spell_rule(measure: str, above: float | None, below: float | None, scale: float = 1) -> str:
    if below is None:
        return f"{measure} > {(above or 0) * scale:g}"
    return ("" if above is None else f"{above * scale:g} < ") + f"{measure} < {below * scale:g}"


class Claim(Settings):
    id: Text
    """Its name in `claims.csv`."""
    words: Text
    """The claim, in one sentence."""
    source: Text = ""
    """Who makes it, and where."""
    tests: Many[Comparison] = Field(min_length=1)
    """Comparisons. It holds under a protocol if all of that protocol's hold."""
