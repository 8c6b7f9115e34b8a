for kind in KINDS:

    rule:
        """Measure one run. Each kind of evaluation has a rule of its name, and its settings say what is measured."""
        name:
            kind
        input:
            posterior=rules.train.output.posterior,
            settings=rules.train.output.settings,
            data=reruns.data_of_evaluation,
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
        threads: jobs.config.threads
        resources:
            mem_mb=requests.evaluation.mem_mb,
            runtime=requests.evaluation.runtime,
            gpu=requests.gpu,
            turn=1,
        params:
            fingerprint=untracked(
                lambda wildcards: triggers.evaluation(jobs.run(wildcards), jobs.evaluation(wildcards))
            ),
            script=jobs.script("evaluate"),
            settings=untracked(lambda wildcards: jobs.evaluation(wildcards).model_dump_json()),
            data=untracked(jobs.data_file),
            folder=subpath(input.posterior, parent=True),
            device=untracked(lambda wildcards: requests.device_options(workflow.non_local_exec or workflow.remote_exec)),
        shell:
            "{params.script:q} --settings {params.settings:q} --data={params.data:q} --folder={params.folder:q}"
            " --output={output:q} {params.device} --threads {threads} --fingerprint {params.fingerprint:q}"
            " --log={log:q}"
