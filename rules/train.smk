# The checkpoint is no output, or Snakemake would delete it before a second attempt.
rule train:
    """Train one run."""
    input:
        reruns.decide,
        ancient(jobs.data_marker),
    output:
        posterior=RUN / layout.POSTERIOR,
        settings=RUN / layout.SETTINGS,
        history=RUN / layout.HISTORY,
    log:
        LOGS / "runs" / "{run}" / "train.log",
    group:
        lambda wildcards: requests.training.group(wildcards) if workflow.non_local_exec else None
    conda:
        "../envs/lipbnn.yaml"
    threads: jobs.config.threads
    resources:
        mem_mb=requests.training.mem_mb,
        runtime=requests.training.runtime,
        gpu=requests.gpu,
        turn=1,
    params:
        fingerprint=untracked(lambda wildcards: triggers.training(jobs.run(wildcards))),
        script=jobs.script("train"),
        settings=untracked(lambda wildcards: jobs.run(wildcards).model_dump_json()),
        data=untracked(jobs.data_file),
        folder=subpath(output.posterior, parent=True),
        device=untracked(jobs.config.device),
        checkpoint_seconds=untracked(jobs.config.checkpoint_seconds),
    shell:
        "{params.script:q} --settings {params.settings:q} --data={params.data:q} --folder={params.folder:q}"
        " --device {params.device} --threads {threads} --checkpoint-seconds {params.checkpoint_seconds}"
        " --fingerprint {params.fingerprint:q} --log={log:q}"
