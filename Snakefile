# study file → data → train → attack, lipschitz → collect → tables, figures → report

import os
from pathlib import Path

from snakemake.settings.types import DeploymentMethod

from lipbnn import layout
from lipbnn.settings.evaluation import KINDS
from lipbnn.shipped import ROOT
from lipbnn.workflow import process, triggers
from lipbnn.workflow.command import Command, exiting
from lipbnn.workflow.config import read_config
from lipbnn.workflow.exhibits import captions
from lipbnn.workflow.inputs import Inputs
from lipbnn.workflow.jobs import Jobs
from lipbnn.workflow.resources import Requests

process.collect_garbage_seldom()
process.end_without_timers()

IS_MODULE = Path(workflow.main_snakefile).resolve() != Path(workflow.snakefile).resolve()
if not IS_MODULE:
    os.environ.setdefault("CONDA_CHANNELS", "conda-forge")  # Or conda adds its default channels.


configfile: ROOT / "config.yaml"


with exiting():
    settings = read_config(config, shared=IS_MODULE)

RESULTS = settings.results
RUN = layout.run_folder(RESULTS, "{run}")
LOGS = RESULTS / "logs"


wildcard_constraints:
    data="[^/]+",
    run="[^/]+",


report: "rules/captions/workflow.rst"


include: "rules/data.smk"


with exiting():
    jobs = Jobs.planned(
        settings,
        rules.data.output.marker,
        uses_conda=DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method,
        submits=lambda: workflow.non_local_exec,
        is_remote=workflow.remote_exec,
    )

STUDY = RESULTS / jobs.plan.name
requests = Requests(jobs)
command = Command(jobs, workflow)
inputs = Inputs(jobs, command)

# The jobs of a group take turns. No profile or option reaches the node, where srun would ask for the CPUs of them all.
if workflow.remote_exec:
    workflow.register_resource("turn", 1)


resource_scopes:
    turn="local",


include: "rules/train.smk"
include: "rules/evaluate.smk"
include: "rules/report.smk"


rule all:
    """The whole study, up to its report."""
    input:
        rules.report.output,
        inputs.of_study,  # Or a missing run could pass unnoticed behind an older report.


rule evaluations:
    """All training and evaluation, and nothing after it."""
    input:
        inputs.results,


onstart:
    command.on_start()


onsuccess:
    command.on_success()


onerror:
    command.on_error()
