"""Run a study's notebooks into one report.html."""

from pathlib import Path

from lipbnn.workflow.script import job, script_parser

parser = script_parser(__doc__)
parser.add_argument("--folder", required=True, type=Path, help="the study's folder, with its tables and figures")
arguments = parser.parse_args()

with job(f"writing the report of {arguments.folder.name}", arguments):
    from lipbnn.report.build import write_report
    from lipbnn.workflow.stages import sealing

    with sealing(arguments.folder, "report"):
        write_report(arguments.folder, arguments.threads)
