# study file → data → train → attack, lipschitz → collect → tables, figures → report

import gc
import sys
import time
from pathlib import Path

from snakemake.settings.types import DeploymentMethod

from lipbnn import layout
from lipbnn.settings.evaluation import KINDS
from lipbnn.workflow import triggers
from lipbnn.workflow.captions import read_captions
from lipbnn.workflow.failures import summarize_failures
from lipbnn.workflow.jobs import plan_jobs, untracked
from lipbnn.workflow.reruns import Reruns
from lipbnn.workflow.resources import Requests


configfile: Path(workflow.basedir, "config.yaml")


gc.set_threshold(100_000)  # The DAG of a large grid is built of many objects that all stay.

jobs = plan_jobs(config, conda=DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method)
requests = Requests(jobs)
reruns = Reruns(jobs, workflow)

RESULTS = jobs.config.results
RUN = layout.run_folder(RESULTS, "{run}")
STUDY = RESULTS / jobs.plan.name
LOGS = RESULTS / "logs"
STARTED = time.time()

# The jobs of a group on a cluster take turns. Snakemake does not hand the profile's limit down to the node.
if workflow.remote_exec:
    workflow.register_resource("turn", 1)


resource_scopes:
    turn="local",


wildcard_constraints:
    data="[^/]+",
    run="[^/]+",


report: "rules/captions/workflow.rst"


include: "rules/data.smk"
include: "rules/train.smk"
include: "rules/evaluate.smk"
include: "rules/report.smk"


rule all:
    """The whole study, up to its report."""
    default_target: True
    input:
        rules.report.output,
        jobs.run_files,  # Or a missing run could pass unnoticed behind an older report.
        jobs.fitness_files,


rule evaluations:
    """All training and evaluation, and nothing after it."""
    input:
        jobs.results,


onstart:
    reruns.on_start()


onsuccess:
    reruns.on_success()


onerror:
    print(summarize_failures(LOGS, STARTED), file=sys.stderr)
