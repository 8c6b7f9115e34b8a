"""Folders of finished studies, for the tests that publish them."""

import os

from lipbnn.files import write_json
from lipbnn.results.reading import read_results


def finish(folder):
    """With a stand-in for each figure that a reference cannot draw again."""
    results = read_results(folder)
    figures = [
        {
            "name": f"{name}-norms",
            "kind": "norms",
            "section": "",
            "experiments": [name],
            "title": "A [b]",
            "caption": "",
        }
        for name in results.history["experiment"].unique()
    ]
    write_json(folder / "figures" / "index.json", {"items": figures})
    for figure in figures:
        (folder / "figures" / f"{figure['name']}.png").write_text(str(results.history["seed"].nunique()))
    (folder / "report.html").touch()
    os.utime(folder / "metrics.csv", (1000, 1000))
    return folder


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
