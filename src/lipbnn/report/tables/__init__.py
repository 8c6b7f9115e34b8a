"""A study's tables. They follow the axes that vary, so no study has code of its own here."""

from pathlib import Path

from lipbnn.files import read_json


def write_tables(folder: Path) -> None:
    """Write every table that the study's folder has data for to `tables/`, with an index."""
    from lipbnn.report.tables import writing  # It needs pandas, for which the launcher should not wait.

    writing.write_tables(folder)


def main_table(folder: Path) -> str:
    """The study's own first table, or else its first experiment's, as `write_tables` set it for a terminal."""
    return str(read_json(folder / "tables" / "index.json")["main"])


def verdict_lines(folder: Path) -> str:
    """Each claim's verdict, for a terminal. Empty without claims, and in a trial."""
    return str(read_json(folder / "tables" / "index.json").get("verdicts", ""))
