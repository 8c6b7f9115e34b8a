"""Write a study's tables, its figures or its report, from its collected results."""

from pathlib import Path

from lipbnn.workflow.script import job, script_parser

parser = script_parser(__doc__)
parser.add_argument("stage", choices=["tables", "figures", "report"])
parser.add_argument("--folder", required=True, type=Path, help="the study's folder, which holds metrics.csv")
parser.add_argument("--fingerprint", default="", help="the code and files that were planned, which is stored")
arguments = parser.parse_args()

with job(f"writing the {arguments.stage} of {arguments.folder.name}", arguments):
    from lipbnn.workflow.exhibits import link_exhibits
    from lipbnn.workflow.stages import present

    present(arguments.folder, arguments.stage, arguments.fingerprint, arguments.threads)
    if arguments.stage != "report":
        link_exhibits(arguments.folder, arguments.stage)
