"""Write a study's tables from its collected results."""

from pathlib import Path

from lipbnn.workflow.script import job, script_parser

parser = script_parser(__doc__)
parser.add_argument("--folder", required=True, type=Path, help="the study's folder, which holds metrics.csv")
arguments = parser.parse_args()

with job(f"writing the tables of {arguments.folder.name}", arguments):
    from lipbnn.report.tables import write_tables
    from lipbnn.workflow.stages import sealing

    with sealing(arguments.folder, "tables"):
        write_tables(arguments.folder)
