# Submits the jobs to Slurm: ./reproduce demo --profile slurm
# Each rule asks for its own threads, memory and time. docs/guide/clusters.md has the steps for a new cluster.

executor: slurm

default-resources:
  # Uncomment and fill in whichever your cluster needs. Without a partition, jobs go to the cluster's default.
  # slurm_account: my-account
  # slurm_partition: my-partition
  disk_mb: 0
  mem_mb: 1000

# Jobs in the queue at a time.
jobs: 100

# Snakemake's own rate, over a span that wakes it less often. Lower it if your cluster asks you to.
max-jobs-per-timespan: 6000/60s

# Each further attempt gets twice the memory and time, and training resumes from its checkpoint.
retries: 2

# A short training and its short evaluations form a group by themselves. These are the other short jobs.
groups: [tables=report, figures=report, report=report]

# The jobs of a group take turns, so the group asks for the CPUs, memory and GPUs of one job.
resources:
  turn: 1

# Seconds to wait for a file to appear on a shared file system.
latency-wait: 60

# squeue works with or without accounting.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 10
seconds-between-status-checks: 10

# Keeps quotes and dollar signs in paths from a second pass through the shell.
slurm-pass-command-as-script: true
