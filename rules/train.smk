rule fitness:
    """Try a user's module on real images, before any of its runs is trained."""
    input:
        ancient(jobs.tried_data),
    output:
        layout.fitness_file(RESULTS, "{module}"),
    log:
        LOGS / "fitness" / "{module}.log",
    priority: 1
    conda:
        "../envs/lipbnn.yaml"
    resources:
        mem_mb=requests.fitness.mem_mb,
        runtime=requests.fitness.runtime,
        turn=1,
    params:
        fingerprint=untracked(lambda wildcards: triggers.fitness(jobs.tried(wildcards).run)),
        script=jobs.script("try_module"),
        settings=untracked(lambda wildcards: jobs.tried(wildcards).run.model_dump_json()),
        evaluations=untracked(lambda wildcards: [job.model_dump_json() for job in jobs.tried(wildcards).evaluations]),
    shell:
        "{params.script:q} --settings {params.settings:q} --evaluations {params.evaluations:q} --data={input:q}"
        " --output={output:q} --fingerprint {params.fingerprint:q} --log={log:q}"


# The checkpoint is no output, or Snakemake would delete it before a second attempt.
rule train:
    """Train one run."""
    input:
        reruns.before_training,
        reruns.data_of_training,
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
        device=untracked(lambda wildcards: requests.device_options(workflow.non_local_exec or workflow.remote_exec)),
        checkpoint_seconds=untracked(jobs.config.checkpoint_seconds),
    shell:
        "{params.script:q} --settings {params.settings:q} --data={params.data:q} --folder={params.folder:q}"
        " {params.device} --threads {threads} --checkpoint-seconds {params.checkpoint_seconds}"
        " --fingerprint {params.fingerprint:q} --log={log:q}"
