# Finished jobs have the marker as their input, not the data file, because Snakemake reruns every job whose input is missing
# and must be made again, `ancient` or not. No parameter is tracked: the file's name has the hash of its content.
rule data:
    """Find, download or read one data set."""
    output:
        data=RESULTS / "data" / "{data}.safetensors",
        marker=update(touch(RESULTS / ".prepared" / "{data}")),
    log:
        LOGS / "data" / "{data}.log",
    localrule: True  # Compute nodes are often offline.
    conda:
        "../envs/lipbnn.yaml"
    params:
        script=jobs.script("prepare_data"),
        source=untracked(lambda wildcards: jobs.source(wildcards).model_dump_json()),
        downloads=untracked(jobs.config.results_dir / "downloads"),
        data_dir=untracked(jobs.config.data_dir or ""),
        mirrors=untracked(lambda wildcards: " ".join(jobs.config.mirrors)),
    shell:
        "{params.script:q} --source {params.source:q} --output={output.data:q} --downloads={params.downloads:q}"
        " --data-dir {params.data_dir:q} --mirrors={params.mirrors:q} --log={log:q}"
