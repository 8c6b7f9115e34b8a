"""The tables and figures as `snakemake --report` wants them: a directory of links, and a caption for each."""

import re
from pathlib import Path

from lipbnn import layout
from lipbnn.errors import LipbnnError
from lipbnn.files import read_json
from lipbnn.results import seals


def link_exhibits(folder: Path, stage: str) -> None:
    (links := layout.exhibit_links(folder, stage)).mkdir(parents=True, exist_ok=True)
    written = seals.written(folder, stage)
    for name in captions(folder / stage / "index.json"):
        shown = next(f"{name}.{kind}" for kind in ("png", "html", "csv") if f"{stage}/{name}.{kind}" in written)
        (links / shown).unlink(missing_ok=True)
        (links / shown).symlink_to(Path("..", "..", stage, shown))


def captions(index: Path) -> dict[str, str]:
    """By the exhibit's name, as reStructuredText that shows no markup."""
    try:
        items = read_json(index)["items"]
    except LipbnnError:
        return {}
    texts = {item["name"]: " ".join(f"{item['title'].rstrip('.')}. {item['caption']}".split()) for item in items}
    return {name: re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", text) for name, text in texts.items()}
