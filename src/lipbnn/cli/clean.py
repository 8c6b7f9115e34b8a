"""`lipbnn clean`: list the runs that no kept study uses, and delete them when asked to."""

from collections.abc import Sequence
from contextlib import ExitStack

from rich.filesize import decimal

from lipbnn.errors import LipbnnError
from lipbnn.results.provenance import counted
from lipbnn.workflow import locks
from lipbnn.workflow.cleaning import unused_runs, users_of
from lipbnn.workflow.config import Config
from lipbnn.workflow.jobs import plan_study
from lipbnn.workflow.study_files import files_of


def clean(config: Config, keep: Sequence[str], delete: bool) -> None:
    results = config.results
    if not keep:
        finished = ", ".join(sorted(file.parent.name for file in results.glob("*/study.json")))
        known = f" The finished ones in {results} are: {finished}." * bool(finished)
        raise LipbnnError(f"Name the studies whose runs are to stay, as in: lipbnn clean --keep my.yaml blaas.{known}")
    kept = [config.model_copy(update={"study": study}) for study in keep]
    plans, read = list(map(plan_study, kept)), files_of(kept)
    with ExitStack() as held:
        if delete and results.exists():  # A killed command may have left jobs at work, here or on a cluster.
            held.enter_context(locks.working_directory())
            held.enter_context(locks.alone(results))
        runs = unused_runs(plans, results, read)
        if not runs:
            print(f"There is no run in {results} that these studies do not use.")
            return
        total = f"{counted(len(runs), 'run')} ({decimal(sum(run.size for run in runs))})"
        for run in runs:
            print(f"{decimal(run.size):>10}  {run.name}")
        for study, count in users_of(runs, results).items():
            print(f"{results / study} was made from {count} of them. It stays, but running it again would train them.")
        if not delete:
            print(f"These studies do not use {total}. Nothing was deleted: add --yes for that.")
            return
        for folder in [folder for run in runs for folder in run.delete()]:
            print(f"{folder} stays, for the files in it that lipbnn did not write.")
        print(f"Deleted {total}.")
