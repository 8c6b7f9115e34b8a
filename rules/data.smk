# Other jobs have the marker as their input, not the data file, because Snakemake reruns every job whose input is missing
# and must be made again, `ancient` or not. The file's name has the hash of its content.
rule data:
    """Find, download or read one data set."""
    input:
        lambda wildcards: inputs.signals(wildcards.data),
    output:
        data=update(RESULTS / "data" / "{data}.safetensors"),
        marker=update(touch(layout.marker_file(RESULTS, "{data}"))),
    log:
        LOGS / "data" / "{data}.log",
    localrule: True  # Compute nodes are often offline.
    conda:
        "../envs/lipbnn.yaml"
    params:
        script=lambda wildcards, output: jobs.data_script(wildcards),
    shell:
        "{params.script:q} --output={output.data:q} --log={log:q}"
