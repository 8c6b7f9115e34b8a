"""A study's tables. They follow the axes that vary, so no study has code of its own here.

The launcher imports this, and should not wait for pandas.
"""

from collections.abc import Collection
from pathlib import Path

from lipbnn.files import read_json
from lipbnn.study.plan import Plan


def write_tables(folder: Path) -> None:
    """Write every table of results that the study's folder has data for to `tables/`, with an index."""
    from lipbnn.report.tables import writing

    writing.write_tables(folder)


def partial_table(plan: Plan, results: Path, finished: Collection[str]) -> str:
    """`main_table` of a study that is half done, from the runs of these names. It writes nothing to `results`."""
    from lipbnn.report.tables import writing

    return writing.partial_table(plan, results, finished)


def main_table(folder: Path) -> str:
    """For a terminal: the study's own first table, and the main table of each experiment that it lacks."""
    return str(read_json(folder / "tables" / "index.json")["main"])


def verdict_lines(folder: Path) -> str:
    """Each claim's verdict, for a terminal. Empty without claims, and in a trial."""
    return str(read_json(folder / "tables" / "index.json").get("verdicts", ""))
