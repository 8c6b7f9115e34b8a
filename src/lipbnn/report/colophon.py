"""The report's account of what the results were made from."""

import json
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from lipbnn.files import read_json
from lipbnn.report import labels
from lipbnn.report.chapter import Html, fold


def provenance(results: Path | str) -> Html:
    """Code, machines, versions and data, from `provenance.json`."""
    record = read_json(Path(results) / "provenance.json")
    hardware = record["hardware"]
    changed = ", with uncommitted changes" if record["dirty"] else ""
    facts = {
        "Commit": f"{record['commit']}{changed}" if record["commit"] else "Not installed from a git checkout",
        "Versions": ", ".join(f"{name} {version}" for name, version in record["versions"].items() if version),
        "Collected on": "{cpu}, {cores} cores, {memory_gb} GB, {system} {machine}".format(**hardware),
        "Time in jobs": _duration(record["seconds"]) + ", counting runs that are shared with other studies",
    }
    summaries = [(labels.value_label("dataset", part["name"]), part.get("summary")) for part in record["data"]]
    entries = [*facts.items(), *summaries]
    facts_list = "".join(f"<dt>{escape(name)}</dt><dd>{escape(text)}</dd>" for name, text in entries if text)
    jobs = _table(
        ["Commit", "Processor", "Device", "Threads", "torch", "Runs", "Evaluations", "Time"],
        (
            [
                (job.get("commit") or labels.MISSING)[:10],
                *(job.get(key, labels.MISSING) for key in ("cpu", "device", "threads", "torch", "runs", "evaluations")),
                _duration(job["seconds"]),
            ]
            for job in record["environments"]
        ),
    )
    data = _table(
        ["Data set", "Shape", "Training images", "Test images", "SHA-256 of the content"],
        (
            [
                labels.value_label("dataset", part["name"]),
                "×".join(map(str, part["shape"])),
                f"{part['train']:,}",
                f"{part['test']:,}",
                part["sha256"],
            ]
            for part in record["data"]
        ),
    )
    settings = json.dumps({key: record[key] for key in ("config", "settings")}, indent=2, ensure_ascii=False)
    return Html(
        f"<dl>{facts_list}</dl>"
        + fold("Where the jobs ran", jobs)
        + fold("The data sets, before subsets are taken", data)
        + fold("Every setting, as it was resolved", f"<pre>{escape(settings)}</pre>")
    )


def _table(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f'<{tag} class="text">{escape(str(cell))}</{tag}>' for cell in cells) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    return f'<div class="scroll"><table><thead>{line("th", titles)}</thead><tbody>{body}</tbody></table></div>'


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
