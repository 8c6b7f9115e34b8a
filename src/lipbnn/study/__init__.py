"""From a study file to the jobs that it needs. Never imports torch."""
