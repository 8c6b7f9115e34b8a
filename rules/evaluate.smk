for kind in KINDS:

    rule:
        """Measure one run. Each kind of evaluation has a rule of its name, and its settings say what is measured."""
        name:
            kind
        input:
            inputs.of_evaluation,
            posterior=rules.train.output.posterior,
            settings=rules.train.output.settings,
        output:
            layout.evaluation_file(RESULTS, "{run}", "{evaluation}"),
        log:
            LOGS / "runs" / "{run}" / "{evaluation}.log",
        wildcard_constraints:
            evaluation=rf"{kind}-\w+",
        group:
            lambda wildcards: requests.evaluation.group(wildcards) if workflow.non_local_exec else None
        conda:
            "../envs/lipbnn.yaml"
        threads: settings.threads
        resources:
            **requests.gpu,
            mem_mb=requests.evaluation.mem_mb,
            runtime=requests.evaluation.runtime,
            turn=1,
        params:
            fingerprint=lambda wildcards: triggers.evaluation(jobs.run(wildcards), jobs.evaluation(wildcards)),
            script=lambda wildcards, threads: jobs.evaluation_script(wildcards, threads, command.on_cluster),
        shell:
            "{params.script:q} --output={output:q} --fingerprint {params.fingerprint:q} --log={log:q}"
