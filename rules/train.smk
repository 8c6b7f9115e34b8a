rule fitness:
    """Try a user's module on real images. The file's name is a hash of all that the answer depends on."""
    input:
        inputs.of_fitness,
    output:
        update(layout.fitness_file(RESULTS, "{module}")),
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
        script=jobs.fitness_script,
    shell:
        "{params.script:q} --data={input:q} --output={output:q} --threads {threads} --log={log:q}"


rule passed:
    """Hold back the runs of a user's module until it has been tried."""
    input:
        inputs.of_passed,
    output:
        update(touch(layout.passed_file(RESULTS, "{family}"))),
    localrule: True


# A run's name has its settings and data, and nothing else here may cost the user a trained run. So there is no tracked
# parameter, and `revision` hides the records of another version of this rule: Snakemake compares commands, inputs and
# environments only if it has a record of every output.
# The checkpoint is no output, or Snakemake would delete it before a second attempt.
rule train:
    """Train one run."""
    input:
        inputs.of_training,
    output:
        posterior=RUN / layout.POSTERIOR,
        settings=RUN / layout.SETTINGS,
        history=RUN / layout.HISTORY,
        revision=touch(RUN / f".rule-{triggers.training_rule(jobs.uses_conda)}"),
    log:
        LOGS / "runs" / "{run}" / "train.log",
    group:
        requests.training.group
    conda:
        "../envs/lipbnn.yaml"
    threads: settings.threads
    resources:
        **requests.gpu,
        mem_mb=requests.training.mem_mb,
        runtime=requests.training.runtime,
        turn=1,
    params:
        script=jobs.training_script,
    shell:
        "{params.script:q} --threads {threads} --log={log:q}"
