"""Attack, bound, certify or time one trained run."""

from pathlib import Path

from lipbnn.workflow.script import add_device_options, job, quick_imports, script_parser
from lipbnn.workflow.warm import hand_over

parser = script_parser(__doc__)
parser.add_argument("--settings", required=True, help='the evaluation, as JSON, such as {"kind": "lipschitz"}')
parser.add_argument("--data", required=True, type=Path, help="the prepared data set")
parser.add_argument("--folder", required=True, type=Path, help="the run's folder")
parser.add_argument("--output", required=True, type=Path, help="the JSON file to write")
add_device_options(parser)
parser.add_argument("--fingerprint", default="", help="the code that was planned, which is checked and stored")
arguments = parser.parse_args()
hand_over()

with job(f"{arguments.output.stem} of {arguments.folder.name}", arguments):
    with quick_imports():
        from lipbnn.evaluation.job import evaluate_run
        from lipbnn.layout import POSTERIOR
        from lipbnn.model.device import chosen_device
        from lipbnn.model.plugins import PLANNED_SOURCES
        from lipbnn.origin import read_fingerprint
        from lipbnn.settings.evaluation import parse_evaluation
        from lipbnn.workflow.gpus import sharing
        from lipbnn.workflow.review import read_header, trained_run
        from lipbnn.workflow.triggers import evaluation_plugins, planned_sources

    evaluation = parse_evaluation(arguments.settings)
    run = trained_run(arguments.folder, arguments.data)
    PLANNED_SOURCES.update(planned_sources(evaluation_plugins(run, evaluation), arguments.fingerprint))
    weights = read_header(arguments.folder / POSTERIOR).get("sha256", "")
    share = sharing(arguments.jobs_per_gpu, alone=evaluation.needs_device_alone)
    with chosen_device(arguments.device, arguments.needs_gpu, share) as device:
        evaluate_run(
            evaluation,
            arguments.folder,
            arguments.data,
            arguments.output,
            device=device,
            threads=arguments.threads,
            made_from=read_fingerprint(arguments.fingerprint) | {"weights": weights},
        )
