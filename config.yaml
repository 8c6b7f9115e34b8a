# Where and how a study runs. What it computes is in the study file.
# Change a key here, or for one command: ./reproduce blaas --config threads=2

# A shipped study's name (`lipbnn list` shows them), or the path of a study file.
study: demo

# Where everything is written. Studies with the same folder share their runs.
results_dir: results

# A folder that is searched for data before anything is downloaded. null stands for $LIPBNN_DATA.
data_dir: null

# Addresses of folders to download the built-in data sets from, in which {dataset} stands for the name.
# null stands for $LIPBNN_MIRRORS, or else the usual hosts.
mirrors: null

# auto, cpu, cuda or cuda:N. auto takes the GPUs on which torch runs, or else the CPU.
device: auto

# Threads per training or evaluation job. Snakemake runs as many jobs at once as fit in --cores.
threads: 1

# Training saves a checkpoint at the end of an epoch, if the last one is at least this many seconds old.
checkpoint_seconds: 60

# GPUs that each training or evaluation job asks a cluster for. Keep 0 on a cluster that has none.
gpus: 0

# The Slurm partition of those jobs, if the GPUs have their own.
gpu_partition: null

# How many jobs share one GPU when they run on this machine. Lower it if a card runs out of memory.
jobs_per_gpu: 4

# Run every job in small, under <results_dir>/trial. --trial sets this.
trial: false

# What becomes of runs that earlier training code made: keep, retrain, or ask, which keeps them after an upgrade and stops
# after an edit of your own. --keep and --retrain set this.
earlier_runs: ask

# Each replaces that axis of every experiment's grid, as in --config seeds=[10,20]. null keeps the study's.
datasets: null
prior_variances: null
sebr_lambdas: null
seeds: null
