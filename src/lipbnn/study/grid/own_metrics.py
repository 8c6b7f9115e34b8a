"""The checks of a user's own metrics. Each id must mean one thing in all of `metrics.csv`."""

from collections.abc import Mapping, Sequence

from lipbnn.settings.base import respell
from lipbnn.settings.metrics import METRICS, PER_EPOCH, Measure, OwnMetric
from lipbnn.study.grid.checks import with_checked_options
from lipbnn.study.plan import Experiment
from lipbnn.study.reading.places import Place, Where


def checked_measures(metrics: Sequence[OwnMetric], where: Where) -> list[Measure]:
    taken = [*METRICS, *PER_EPOCH]
    for index, metric in enumerate(metrics):
        with_checked_options(metric, where, "metrics", index)
        for name in metric.rows():
            if other := respell(name, taken):
                raise where("metrics", index).error(f"there is a metric '{other}' already. Give this one another `id`.")
            taken.append(name)
    return [metric.measure for metric in metrics]


def check_one_meaning(experiments: Mapping[str, Experiment], place: Place) -> None:
    first: dict[str, tuple[str, dict[str, object]]] = {}
    for name, experiment in experiments.items():
        for metric in (OwnMetric(**written) for written in experiment.settings["metrics"]):
            meaning = metric.model_dump(exclude={"options", "under_attack"})
            for row in metric.rows():
                if (earlier := first.setdefault(row, (name, meaning)))[1] != meaning:
                    differing = next(key for key, value in meaning.items() if earlier[1][key] != value)
                    raise place.error(
                        f"the metric '{row}' has another `{differing}` in the experiment '{name}' than in "
                        f"'{earlier[0]}'. Define it alike in both, or give one another `id`."
                    )
