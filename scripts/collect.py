"""Gather a study's evaluations into metrics.csv, and decide its claims."""

import json

from lipbnn.workflow.script import job, script_parser

parser = script_parser(__doc__)
parser.add_argument("--config", required=True, help='keys of config.yaml, as JSON, such as {"study": "blaas"}')
arguments = parser.parse_args()

with job("collecting the results", arguments):
    from lipbnn.results.collect import collect
    from lipbnn.study.planning import make_plan
    from lipbnn.workflow.config import read_config

    config = read_config(json.loads(arguments.config))
    collect(make_plan(config.study, config.overrides), config.results_dir, config.model_dump(mode="json"))
