for kind in KINDS:

    rule:
        """Measure one run. Each kind of evaluation has a rule of its name, and its settings say what is measured."""
        name:
            kind
        input:
            inputs.of_evaluation,
            posterior=rules.train.output.posterior,
        output:
            layout.evaluation_file(RESULTS, "{run}", "{evaluation}"),
        log:
            LOGS / "runs" / "{run}" / "{evaluation}.log",
        wildcard_constraints:
            evaluation=rf"{kind}-\w+",
        group:
            requests.evaluation.group
        conda:
            "../envs/lipbnn.yaml"
        threads: settings.threads
        resources:
            **requests.gpu,
            mem_mb=requests.evaluation.mem_mb,
            runtime=requests.evaluation.runtime,
            turn=1,
        params:
            fingerprint=jobs.evaluation_fingerprint,
            script=jobs.evaluation_script,
        shell:
            "{params.script:q} --output={output:q} --fingerprint {params.fingerprint:q} --threads {threads} --log={log:q}"
