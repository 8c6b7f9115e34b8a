"""From an experiment's draft to its cells: runs, evaluations and coordinates."""
