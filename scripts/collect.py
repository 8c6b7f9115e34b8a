"""Gather a study's evaluations into metrics.csv, and decide its claims."""

import json

from lipbnn.workflow.script import job, script_parser

parser = script_parser(__doc__)
parser.add_argument("--config", required=True, help='keys of config.yaml, as JSON, such as {"study": "blaas"}')
parser.add_argument("--fingerprint", default="", help="the study that was planned (default: take what is stored)")
parser.add_argument("--as-stored", action="store_true", help="take what is stored all the same")
arguments = parser.parse_args()

with job("collecting the results", arguments):
    from lipbnn.workflow.config import read_config
    from lipbnn.workflow.stages import collect_study

    collect_study(read_config(json.loads(arguments.config)), "" if arguments.as_stored else arguments.fingerprint)
