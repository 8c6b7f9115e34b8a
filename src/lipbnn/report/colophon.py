"""What the results were made from, for the end of a report and of a reference's page."""

import json
from html import escape
from pathlib import Path
from typing import Any

from lipbnn.files import read_json
from lipbnn.report import labels
from lipbnn.report.chapter import Html, fold
from lipbnn.report.tables.formats import to_html
from lipbnn.report.tables.table import Cell, Column, Table, listing

_JOBS = {
    "cpu": "Processor",
    "device": "Device",
    "products": "Products",
    "threads": "Threads",
    "python": "Python",
    "torch": "torch",
    "runs": "Runs",
    "evaluations": "Evaluations",
}


def provenance(results: Path | str) -> Html:
    """Code, machines, versions and data, from `provenance.json`."""
    record = read_json(Path(results) / "provenance.json")
    changed = ", with uncommitted changes" if record["dirty"] else ""
    facts = {
        "Commit": f"{record['commit']}{changed}" if record["commit"] else "Not installed from a git checkout",
        "Versions": ", ".join(f"{name} {version}" for name, version in record["versions"].items() if version),
        "Collected on": "{cpu}, {cores} cores, {memory_gb} GB, {system} {machine}".format(**record["hardware"]),
        "Time in jobs": _duration(record["seconds"]) + ", counting runs that are shared with other studies",
    }
    data = [
        (labels.value_label("dataset", part["name"]), f"{part.get('summary') or ''} SHA-256: {part['sha256']}")
        for part in record["data"]
    ]
    entries = "".join(f"<dt>{escape(name)}</dt><dd>{escape(text)}</dd>" for name, text in [*facts.items(), *data])
    settings = json.dumps({key: record[key] for key in ("config", "settings")}, indent=2, ensure_ascii=False)
    return Html(
        f"<dl>{entries}</dl>"
        + fold("Where the jobs ran", f'<div class="scroll">{to_html(jobs_table(record))}</div>')
        + fold("Every setting, as it was resolved", f"<pre>{escape(settings)}</pre>")
    )


def jobs_table(record: dict[str, Any]) -> Table:
    """Runs outlive commits and may come from other machines, so each job records its own."""
    rows: list[dict[Column, Cell | str]] = [
        {Column("Commit", kind="word"): (job.get("commit") or "unknown")[:10]}
        | {Column(title, kind="word"): str(job.get(key, "")) for key, title in _JOBS.items()}
        | {Column("Time"): _duration(job["seconds"])}
        for job in record["environments"]
    ]
    return listing("jobs", "Where the jobs ran", "", rows)


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
