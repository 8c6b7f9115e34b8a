"""Markdown as HTML, with formulas as MathML and images embedded, so that a browser needs nothing else."""

import base64
import mimetypes
from collections.abc import Mapping
from html import escape
from pathlib import Path
from urllib.parse import unquote

import mistune
from latex2mathml.converter import convert

Attachments = Mapping[str, Mapping[str, str]]
"""The images that were pasted into a cell: base64 by name and media type."""


def markdown(text: str, folder: Path, attachments: Attachments | None = None) -> str:
    """Headings move down one level, because the page's first belongs to the study. Image paths start at `folder`."""
    renderer = _Renderer(folder, attachments or {})
    return str(mistune.create_markdown(renderer=renderer, plugins=["math", "table", "strikethrough"])(text))


def formula(latex: str, display: str) -> str:
    try:
        mathml = convert(latex, display=display)
    except Exception:  # The library's errors have no common base, and a slip in a formula must not cost the report.
        return f"<code>{escape(latex)}</code>"
    return f'<span class="formula">{mathml}</span>' if display == "block" else mathml


class _Renderer(mistune.HTMLRenderer):
    def __init__(self, folder: Path, attachments: Attachments) -> None:
        super().__init__(escape=False)
        self.folder, self.attachments = folder, attachments

    def heading(self, text: str, level: int, **attrs: object) -> str:
        return super().heading(text, min(level + 1, 6))

    def block_math(self, text: str) -> str:
        return formula(text, "block")

    def inline_math(self, text: str) -> str:
        return formula(text, "inline")

    def image(self, text: str, url: str, title: str | None = None) -> str:
        name = unquote(url)
        if pasted := self.attachments.get(name.removeprefix("attachment:")):
            kind, content = next(iter(pasted.items()))
            url = f"data:{kind};base64,{content}"
        elif not url.startswith("data:"):
            file, guessed = self.folder / name, mimetypes.guess_type(name)[0] or ""
            if not (guessed.startswith("image/") and file.is_file()):
                return self.link(text or escape(name), url)
            url = f"data:{guessed};base64,{base64.b64encode(file.read_bytes()).decode()}"
        return f'<img alt="{mistune.util.striptags(text)}" src="{escape(url)}">'
