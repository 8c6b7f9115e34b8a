"""The study that `lipbnn new` writes."""

import os
from pathlib import Path

from lipbnn.errors import LipbnnError
from lipbnn.files import write_text
from lipbnn.study.authoring.schema import SCHEMA_FILE, schema_text
from lipbnn.study.planning import check_name
from lipbnn.study.reading.places import Place

TEMPLATES = Path(__file__).parent / "templates"


def create(folder: Path) -> Path:
    """Write a study named after `folder`, its plug-ins and the schema for editors. Return the study file."""
    name = folder.resolve().name
    study = folder / f"{name}.yaml"
    check_name(name, Place(folder))
    if os.path.lexists(folder) and not folder.is_dir():
        raise LipbnnError(f"{folder} is a file. Name a folder for the new study.")
    files = {
        study: (TEMPLATES / "study.yaml.in").read_text("utf-8"),
        folder / "method.py": (TEMPLATES / "method.py.in").read_text("utf-8"),
        folder / SCHEMA_FILE: schema_text(),
    }
    if existing := [path for path in files if os.path.lexists(path)]:
        raise LipbnnError(f"{existing[0]} already exists, so nothing was written. Name another folder.")
    for path, text in files.items():
        write_text(path, text)
    return study
