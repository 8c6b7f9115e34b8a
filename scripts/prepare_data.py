"""Find, download or read a data set, and store it in the one form that the other jobs read."""

from pathlib import Path

from lipbnn.workflow.script import job, script_parser

parser = script_parser(__doc__)
parser.add_argument("--source", required=True, help="the data set, as JSON: `source` in a run's settings.json")
parser.add_argument("--output", required=True, type=Path, help="the file to write")
parser.add_argument("--downloads", required=True, type=Path, help="the folder that keeps downloads")
parser.add_argument("--data-dir", type=Path, help="a folder to search before downloading")
parser.add_argument("--mirrors", default="", help="addresses to download from, separated by spaces")
arguments = parser.parse_args()

with job(f"preparing {arguments.output.stem}", arguments):
    from lipbnn.data.prepare import prepare
    from lipbnn.settings.data import Source
    from lipbnn.workflow.locks import claim

    claim(arguments.output.parents[1], [arguments.output.name])  # Another working directory may want it too.
    source = Source.model_validate_json(arguments.source)
    prepare(source, arguments.output, arguments.data_dir, arguments.downloads, arguments.mirrors.split())
