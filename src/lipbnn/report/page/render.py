"""The page: chapters from cells, with formulas as MathML and images embedded, then numbers and the contents."""

import base64
import mimetypes
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from string import ascii_uppercase
from urllib.parse import unquote

import jinja2
import mistune
from latex2mathml.converter import convert
from nbformat import NotebookNode
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from lipbnn.report.exhibits import items, shown_figures
from lipbnn.report.labels import TRIAL
from lipbnn.report.summary import notes, summary
from lipbnn.results.reading import Results

Cells = Sequence[NotebookNode]
Attachments = Mapping[str, Mapping[str, str]]
"""The images that were pasted into a cell: base64 by name and media type."""


@dataclass(frozen=True)
class _Chapter:
    number: str
    """A letter for an appendix."""
    title: str
    parts: list[str]
    """The titles of its subsections."""
    body: str
    code: str


def render_page(results: Results, chapters: Sequence[tuple[Cells, Path | None]], appendices: Sequence[Cells]) -> str:
    """Each chapter comes as its executed cells and, if it is a user's, its file."""
    counts: Counter[str] = Counter()
    numbered = [(cells, file, str(number)) for number, (cells, file) in enumerate(chapters, start=1)]
    numbered += [(cells, None, letter) for cells, letter in zip(appendices, ascii_uppercase, strict=False)]
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    return templates.get_template("report.html.j2").render(
        title=results.study["title"],
        summary=summary(results, shown_figures(items(results.folder / "figures"), results.study)),
        trial=TRIAL * results.trial,
        notes=[note | {"text": _with_code(note["text"])} for note in notes(results)],
        chapters=[_chapter(*chapter, counts) for chapter in numbered],
        code_style=HtmlFormatter().get_style_defs(".highlight"),
    )


def _with_code(message: str) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(message))


def _chapter(cells: Cells, file: Path | None, number: str, counts: Counter[str]) -> _Chapter:
    body = "\n".join(_cell(cell, file.parent if file else Path()) for cell in cells)
    title = escape(file.stem if file else "")
    if heading := re.search(r"<h2>(.*?)</h2>", body, re.DOTALL):
        title, body = heading[1], body.replace(heading[0], "", 1)
    if not file:
        body = re.sub(r"<h3>[^<]*</h3>\s*(?=<h3>|\Z)", "", body)  # Subsections that had nothing to show.
    parts: list[str] = []

    def subsection(match: re.Match[str]) -> str:
        parts.append(match[1])
        return f'<h3 id="part-{number}-{len(parts)}"><span>{number}.{len(parts)}</span> {match[1]}</h3>'

    def caption(match: re.Match[str]) -> str:
        """A caption takes the next number. The fold around it only announces that number."""
        tag, role, word = match.groups()
        place = counts[word] + 1
        counts[word] += role == "number"
        return f"{tag}{word} {place}."

    body = re.sub(r"<h[23]>(.*?)</h[23]>", subsection, body, flags=re.DOTALL)
    body = re.sub(r'(<\w+ class="(number|next)">)(Table|Figure)', caption, body)
    # The parameters hold a path on this machine, and the page is meant to be passed on.
    code = [
        c.source for c in cells if c.cell_type == "code" and "injected-parameters" not in c.metadata.get("tags", ())
    ]
    return _Chapter(
        number, title, parts, body, highlight("\n\n".join(code), PythonLexer(), HtmlFormatter()) if code else ""
    )


def _cell(cell: NotebookNode, folder: Path) -> str:
    if cell.cell_type == "markdown":
        return markdown(cell.source, folder, cell.get("attachments"))
    return "".join(_output(output, folder) for output in cell.get("outputs", ()))


def _output(output: NotebookNode, folder: Path) -> str:
    """The richest form of an output that needs no script. What a cell warns of is left out."""
    data = output.get("data", {})
    if "text/html" in data:
        return str(data["text/html"])
    if "text/markdown" in data:
        return markdown(data["text/markdown"], folder)
    if "text/latex" in data:
        return formula(data["text/latex"].strip().strip("$"), "block")
    for kind in ("image/svg+xml", "image/png", "image/jpeg"):
        if kind in data:
            content = base64.b64encode(data[kind].encode()).decode() if "svg" in kind else data[kind].strip()
            return f'<figure><img alt="A figure of this chapter" src="data:{kind};base64,{content}"></figure>'
    text = output.get("text", "") if output.get("name") == "stdout" else data.get("text/plain", "")
    plain = re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", text)
    return f"<pre>{escape(plain)}</pre>" if plain.strip() else ""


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
