rule collect:
    """Gather every evaluation of the study, and decide its claims."""
    input:
        inputs.results,
        lambda wildcards: inputs.signals("collect"),
    output:
        report(STUDY / "metrics.csv", caption="captions/metrics.rst", category="Results"),
        report(STUDY / "claims.csv", caption="captions/claims.rst", category="Results"),
        report(STUDY / "provenance.json", caption="captions/provenance.rst", category="Results"),
        STUDY / "claim_cells.csv",
        STUDY / "history.csv",
        STUDY / "per_image.csv",
        STUDY / "outcomes.npz",
        STUDY / "reference.csv",
        STUDY / "examples.json",
        STUDY / "study.json",
    log:
        LOGS / jobs.plan.name / "collect.log",
    conda:
        "../envs/lipbnn.yaml"
    resources:
        mem_mb=requests.reporting.mem_mb,
        runtime=requests.reporting.runtime,
        turn=1,
    params:
        fingerprint=lambda wildcards: jobs.stages["collect"],
        script=lambda wildcards, output: jobs.collection_script(command.as_stored),
    shell:
        "{params.script:q} --fingerprint {params.fingerprint:q} --threads {threads} --log={log:q}"


# Snakemake empties a directory that is an output, and users keep files of their own in tables/ and figures/. So the
# output is the index, and Snakemake's own report gets a directory of links.
for stage, patterns in {"tables": ["{name}.html", "{name}.csv"], "figures": ["{name}.png"]}.items():

    rule:
        """Write the tables, or draw the figures."""
        name:
            stage
        input:
            rules.collect.output,
            lambda wildcards, stage=stage: inputs.signals(stage),
        output:
            index=STUDY / stage / "index.json",
            links=report(
                directory(layout.exhibit_links(STUDY, stage)),
                patterns=patterns,
                caption="captions/exhibit.rst",
                category=stage.capitalize(),
            ),
        log:
            LOGS / jobs.plan.name / f"{stage}.log",
        conda:
            "../envs/lipbnn.yaml"
        resources:
            mem_mb=requests.reporting.mem_mb,
            runtime=requests.reporting.runtime,
            turn=1,
        params:
            fingerprint=lambda wildcards, stage=stage: jobs.stages[stage],
            script=lambda wildcards, output, stage=stage: jobs.stage_script(stage),
            captions=lambda wildcards, output: captions(Path(output.index)),
        shell:
            "{params.script:q} --fingerprint {params.fingerprint:q} --threads {threads} --log={log:q}"


rule report:
    """Run the notebooks into one self-contained page."""
    input:
        rules.collect.output,
        rules.tables.output.index,
        rules.figures.output.index,
        lambda wildcards: inputs.signals("report"),
        notebooks=inputs.notebooks,
    output:
        report(STUDY / "report.html", caption="captions/report.rst", category="Results"),
    log:
        LOGS / jobs.plan.name / "report.log",
    conda:
        "../envs/lipbnn.yaml"
    threads: 2
    resources:
        mem_mb=requests.reporting.mem_mb,
        runtime=requests.reporting.runtime,
        turn=1,
    params:
        fingerprint=lambda wildcards: jobs.stages["report"],
        script=lambda wildcards, output: jobs.stage_script("report"),
    shell:
        "{params.script:q} --fingerprint {params.fingerprint:q} --threads {threads} --log={log:q}"
