# Snakemake reads this profile by itself. The command line overrides it; another profile does not.

# A study has many short jobs, and solving for the best order takes longer than it saves.
scheduler: greedy

# A run that diverges does not stop the others.
keep-going: true

# After a kill, the same command finishes the study.
rerun-incomplete: true

# Snakemake's lock would outlive a kill. The workflow takes one that cannot: see docs/guide/running.md.
nolock: true

# Code counts by the fingerprints in `params`, and not by a rule's text or environment: see docs/guide/reruns.md.
rerun-triggers: [mtime, params]

# Each finished job leaves a timer that wakes the scheduler once per span, so that with Snakemake's 100/1s a large grid
# keeps a core busy. The line yields to another profile, whose limit may protect a cluster.
__use_yte__: true
__definitions__: ["import os, sys"]
?if "SNAKEMAKE_PROFILE" not in os.environ and not any(word.startswith("--prof") for word in sys.argv):
  max-jobs-per-timespan: 6000/60s
