"""Attack, bound, certify or time one trained run."""

from pathlib import Path

from lipbnn.workflow.script import job, quick_imports, script_parser
from lipbnn.workflow.warm import hand_over

parser = script_parser(__doc__)
parser.add_argument("--settings", required=True, help='the evaluation, as JSON, such as {"kind": "lipschitz"}')
parser.add_argument("--data", required=True, type=Path, help="the prepared data set")
parser.add_argument("--folder", required=True, type=Path, help="the run's folder")
parser.add_argument("--output", required=True, type=Path, help="the JSON file to write")
parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
arguments = parser.parse_args()
hand_over()

with job(f"{arguments.output.stem} of {arguments.folder.name}", arguments):
    with quick_imports():
        from lipbnn.evaluation.job import evaluate_run
        from lipbnn.settings.evaluation import parse_evaluation

    evaluate_run(
        parse_evaluation(arguments.settings),
        arguments.folder,
        arguments.data,
        arguments.output,
        device=arguments.device,
        threads=arguments.threads,
    )
