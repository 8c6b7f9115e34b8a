rule collect:
    """Gather every evaluation of the study, and decide its claims."""
    input:
        jobs.results,
        jobs.fitness_files,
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
        fingerprint=untracked(lambda wildcards: "" if reruns.as_stored else triggers.collection(jobs.plan)),
        script=jobs.script("collect"),
        config=untracked(jobs.config.model_dump_json()),
    shell:
        "{params.script:q} --config {params.config:q} --fingerprint={params.fingerprint:q} --log={log:q}"


rule tables:
    """Write the tables as Markdown, CSV, LaTeX and HTML."""
    input:
        rules.collect.output,
    output:
        report(
            directory(STUDY / "tables"),
            patterns=["{name}.html"],
            caption="captions/exhibit.rst",
            category="Tables",
        ),
    log:
        LOGS / jobs.plan.name / "tables.log",
    conda:
        "../envs/lipbnn.yaml"
    resources:
        mem_mb=requests.reporting.mem_mb,
        runtime=requests.reporting.runtime,
        turn=1,
    params:
        script=jobs.script("write_tables"),
        folder=untracked(STUDY),
        captions=untracked(lambda wildcards: read_captions(STUDY / "tables")),
    shell:
        "{params.script:q} --folder={params.folder:q} --log={log:q}"


rule figures:
    """Draw the figures as PDF and PNG."""
    input:
        rules.collect.output,
    output:
        report(
            directory(STUDY / "figures"),
            patterns=["{name}.png"],
            caption="captions/exhibit.rst",
            category="Figures",
        ),
    log:
        LOGS / jobs.plan.name / "figures.log",
    conda:
        "../envs/lipbnn.yaml"
    resources:
        mem_mb=requests.reporting.mem_mb,
        runtime=requests.reporting.runtime,
        turn=1,
    params:
        script=jobs.script("write_figures"),
        folder=untracked(STUDY),
        captions=untracked(lambda wildcards: read_captions(STUDY / "figures")),
    shell:
        "{params.script:q} --folder={params.folder:q} --log={log:q}"


rule report:
    """Run the notebooks into one self-contained page."""
    input:
        rules.collect.output,
        rules.tables.output,
        rules.figures.output,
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
        script=jobs.script("write_report"),
        folder=untracked(STUDY),
    shell:
        "{params.script:q} --folder={params.folder:q} --threads {threads} --log={log:q}"
