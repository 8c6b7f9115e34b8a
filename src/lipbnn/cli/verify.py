"""`lipbnn verify`: run a bundle's study again, and say how it compares with the original."""

import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import NamedTemporaryFile

from lipbnn.cli.options import read_run_options
from lipbnn.cli.run import run
from lipbnn.errors import LipbnnError
from lipbnn.results.comparison import RULE
from lipbnn.results.csv_files import write_csv
from lipbnn.workflow.bundle.checking import Outcome, compare, open_bundle
from lipbnn.workflow.bundle.writing import ORIGINAL, STUDY

MOST_SHOWN = 5


def verify(folder: Path, options: list[str]) -> None:
    """`options` go to Snakemake."""
    config = open_bundle(folder)["config"] | {"results_dir": "results"}
    (folder / STUDY).mkdir(exist_ok=True)  # Some archives drop an empty folder.
    with NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(config, file)
        file.flush()
        study = run(*read_run_options([*options, "-d", str(folder / STUDY), "--configfile", file.name]))
    if study is None:
        raise LipbnnError("The whole study was not run, so nothing was compared.")
    outcome = compare(study, folder / ORIGINAL)
    write_csv(folder / "comparison.csv", outcome.means)
    print("\n" + "\n".join(_lines(outcome, folder)), flush=True)
    if not outcome.agrees:
        raise LipbnnError("The study did not come out as the original did.")


def _lines(outcome: Outcome, folder: Path) -> Iterator[str]:
    means = outcome.means
    yield f"{RULE} All are in {folder / 'comparison.csv'}."
    yield from (f"Not as before, {text}." for text in outcome.surroundings)
    for row in means[~means["agrees"]].head(MOST_SHOWN).fillna({"attack": ""}).itertuples():
        what = " ".join(filter(None, (row.experiment, row.attack, row.metric)))
        yield f"{what}: {row.ours:.4g} here, and {row.reference:.4g} in the original."
    yield from outcome.differences
    same = f" So do all {outcome.verdicts} verdicts." * bool(outcome.agrees and outcome.verdicts)
    exact = (means["difference"] == 0).sum()
    yield f"{means['agrees'].sum():,} of {len(means):,} means agree with the original, {exact:,} of them exactly.{same}"
