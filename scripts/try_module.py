"""Try a user's module on real images, and store the warnings that bear on its numbers."""

from pathlib import Path

from lipbnn.workflow.script import job, quick_imports, script_parser
from lipbnn.workflow.warm import hand_over

parser = script_parser(__doc__)
parser.add_argument("--settings", required=True, help="the run, as JSON: `run` in a settings.json")
parser.add_argument("--evaluations", nargs="*", default=[], help="the run's evaluations, each as JSON")
parser.add_argument("--data", required=True, type=Path, help="the prepared data set")
parser.add_argument("--output", required=True, type=Path, help="the JSON file to write")
parser.add_argument("--fingerprint", default="", help="the code that was planned, which is checked")
arguments = parser.parse_args()
hand_over()

with job(f"trying the module {arguments.output.stem.rpartition('_')[0]}", arguments):
    with quick_imports():
        from lipbnn.evaluation.fitness import try_run
        from lipbnn.files import write_json
        from lipbnn.model.device import prepare_device
        from lipbnn.model.plugins import PLANNED_SOURCES
        from lipbnn.origin import taking_notes
        from lipbnn.settings.evaluation import parse_evaluation
        from lipbnn.settings.run import RunSettings
        from lipbnn.workflow.locks import claim
        from lipbnn.workflow.triggers import planned_sources, training_plugins

    run = RunSettings.model_validate_json(arguments.settings)
    PLANNED_SOURCES.update(planned_sources(training_plugins(run), arguments.fingerprint))
    prepare_device("cpu", arguments.threads)
    with taking_notes() as notes:
        try_run(run, [parse_evaluation(text) for text in arguments.evaluations], arguments.data)
    claim(arguments.output.parents[1], [arguments.output.name])  # Another working directory may write it too.
    write_json(arguments.output, {"notes": notes})
