"""A study's tables. They follow the axes that vary, so no study has code of its own here.

The launcher imports this, and should not wait for pandas.
"""

from pathlib import Path

from lipbnn.files import read_json


def main_table(folder: Path) -> str:
    """For a terminal: the study's own first table, and the main table of each experiment that it lacks."""
    return str(read_json(folder / "tables" / "index.json")["main"])


def verdict_lines(folder: Path) -> str:
    """Each claim's verdict, for a terminal. Empty without claims, and in a trial."""
    return str(read_json(folder / "tables" / "index.json").get("verdicts", ""))
