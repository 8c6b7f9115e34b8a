"""Train one run, or resume it from its checkpoint."""

from pathlib import Path

from lipbnn.workflow.script import add_device_options, job, quick_imports, script_parser
from lipbnn.workflow.warm import hand_over

parser = script_parser(__doc__)
parser.add_argument("--settings", required=True, help="the run, as JSON: `run` in a settings.json")
parser.add_argument("--data", required=True, type=Path, help="the prepared data set")
parser.add_argument("--folder", required=True, type=Path, help="the run's folder")
add_device_options(parser)
parser.add_argument("--checkpoint-seconds", type=float, default=60, help="time between checkpoints")
parser.add_argument("--fingerprint", default="", help="the code that was planned, which is checked and stored")
arguments = parser.parse_args()
hand_over()

with job(f"training {arguments.folder.name}", arguments):
    with quick_imports():
        from lipbnn.inference.job import train_run
        from lipbnn.model.device import chosen_device
        from lipbnn.model.plugins import PLANNED_SOURCES
        from lipbnn.settings.run import RunSettings
        from lipbnn.workflow.gpus import sharing
        from lipbnn.workflow.triggers import planned_sources, training_plugins

    run = RunSettings.model_validate_json(arguments.settings)
    PLANNED_SOURCES.update(planned_sources(training_plugins(run), arguments.fingerprint))
    share = sharing(arguments.jobs_per_gpu)
    with chosen_device(arguments.device, arguments.needs_gpu, share) as device:
        train_run(
            run,
            arguments.data,
            arguments.folder,
            device=device,
            threads=arguments.threads,
            checkpoint_seconds=arguments.checkpoint_seconds,
            code=arguments.fingerprint,
        )
