"""From the runs' evaluations to a study's tables of numbers. Never imports torch."""
