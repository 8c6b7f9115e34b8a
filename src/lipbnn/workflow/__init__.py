"""The typed logic behind the Snakefile, its rules and its scripts. Imports neither Snakemake nor torch."""
