"""The captions of tables and figures, for `snakemake --report`."""

import re
from pathlib import Path

from lipbnn.errors import LipbnnError
from lipbnn.files import read_json


def read_captions(folder: Path) -> dict[str, str]:
    """By the item's name, as reStructuredText that shows no markup. Empty until the folder has been written."""
    try:
        items = read_json(folder / "index.json")["items"]
    except LipbnnError:
        return {}
    return {item["name"]: _escape(f"{item['title'].rstrip('.')}. {item['caption']}") for item in items}


def _escape(text: str) -> str:
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(text.split()))
