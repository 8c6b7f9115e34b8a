"""A table as LaTeX that plain pdflatex compiles, whatever its characters, and that fits the page.

pandas lays it out. The escaping is ours, because pandas' covers ten ASCII characters and no Greek letter.
"""

import re
import textwrap
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from lipbnn.report.tables.formats import blocks, one_line, printed
from lipbnn.report.tables.table import Cell, Column, Table

LINES_PER_PAGE = 42
PROSE_WIDTH = 36
COLUMN_WIDTH = 62
"""Characters in a row, beyond which a table spans both columns of a two-column paper."""

_MATH = {
    **{"±": r"\pm", "×": r"\times", "−": "-", "∞": r"\infty", "‖": r"\|", "≤": r"\leq", "≥": r"\geq", "≠": r"\neq"},
    **{
        "≈": r"\approx",
        "→": r"\to",
        "·": r"\cdot",
        "√": r"\surd",
        "†": r"\dagger",
        "‡": r"\ddagger",
        "°": r"^\circ",
        "µ": r"\mu",
    },
    **{"<": "<", ">": ">", "|": "|", "\\": r"\backslash", "{": r"\{", "}": r"\}", "~": r"\sim", "ℓ": r"\ell"},
    **{"ε": r"\varepsilon", "λ": r"\lambda", "Λ": r"\Lambda", "«": r"\ll", "»": r"\gg"},
    **{letter: "\\" + unicodedata.name(letter).split()[-1].lower() for letter in "αβγδζηθικμνξπρστυφχψω"},
    **{letter: "\\" + unicodedata.name(letter).split()[-1].title() for letter in "ΓΔΘΞΠΣΦΨΩ"},
    **{digit: f"{{}}^{value}" for value, digit in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")},
    **{digit: f"{{}}_{value}" for value, digit in enumerate("₀₁₂₃₄₅₆₇₈₉")},
}
_CHARACTERS = {
    **{character: f"${{{command}}}$" for character, command in _MATH.items()},
    **{character: "\\" + character for character in "&%$#_"},
    # At the start of a row, these would be read as arguments of the line break before them.
    **{character: f"{{{character}}}" for character in "[]*"},
    **{"^": r"\^{}", "`": r"\`{}", '"': r"\texttt{\char34}", "–": "--", "—": "---", "…": r"\ldots{}"},
    **{"“": "``", "”": "''", "„": ",,", "‘": "`", "’": "'"},
    **{character: character for character in "ßæÆœŒøØłŁı¡¿§"},
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327", "`'^~=u.\"rHvdc", strict=True)
)


def escape_latex(text: str) -> str:
    escaped = "".join(map(_character, re.findall(r"-(?=-)-*|.", unicodedata.normalize("NFC", one_line(text)))))
    escaped = re.sub(r" (=|\$\{[<>]\}\$) ", r"~\1~", escaped)  # No line ends inside `λ = 0.02`.
    return escaped.replace(r"L${\infty}$", r"L$_\infty$")


def _character(character: str) -> str:
    if character in _CHARACTERS:
        return _CHARACTERS[character]
    if character.isascii():
        return "{}".join(character)  # A run of hyphens is no dash.
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if not (letter.isascii() and letter.isalpha()):
        return f"{{[}}U+{ord(character):04X}{{]}}"  # The default fonts have no glyph for it.
    for accent in filter(None, map(_ACCENTS.get, accents)):
        letter = f"\\{accent}{{{letter}}}"
    return letter


def to_tabular(table: Table) -> str:
    """Only the `tabular`, for a float and a caption of one's own. A trial says so in a row."""
    lines = _tabular(table)
    if table.trial:
        lines.insert(-1, rf"\multicolumn{{{len(table.columns)}}}{{c}}{{\textbf{{Trial, not a result}}}} \\")
    return "\n".join([r"% Needs \usepackage{booktabs}.", *lines]) + "\n"


def to_latex(table: Table, name: str = "") -> str:
    """One float per page, labelled `tab:NAME`. With graphicx loaded, one that is wider than the text shrinks to fit."""
    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    kind = "table*" if sum(width + 2 for width in _widths(table).values()) > COLUMN_WIDTH else "table"
    pages = list(_pages(table))
    for number, page in enumerate(pages, 1):
        title = escape_latex(table.title) + (" (continued)" if number > 1 else "")
        lines += [
            rf"\begin{{{kind}}}[htbp]",
            *([r"\addtocounter{table}{-1}"] if number > 1 else []),
            rf"\caption{{{title}}}" + (rf"\label{{tab:{name}}}" if name and number == 1 else ""),
            r"\centering\small\smallskip",
            r"\providecommand{\resizebox}[3]{#3}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            *_tabular(page),
            r"}\par\smallskip",
            *([rf"\parbox{{\linewidth}}{{\footnotesize\sloppy {escape_latex(table.caption)}}}"] if number == 1 else []),
            rf"\end{{{kind}}}",
        ]
    return "\n".join(lines) + "\n"


def _pages(table: Table) -> Iterator[Table]:
    start, used = 0, len(table.caption) / 80
    for index, row in enumerate(table.rows):
        prose = [str(cell) for cell, column in zip(row, table.columns, strict=True) if column.kind == "prose"]
        height = max([1, *(len(textwrap.wrap(text, PROSE_WIDTH)) for text in prose)])
        if used + height > LINES_PER_PAGE and index > start:
            yield replace(table, rows=table.rows[start:index])
            start, used = index, 0
        used += height
    yield replace(table, rows=table.rows[start:])


def _widths(table: Table) -> dict[Column, int]:
    """In characters, once each heading is broken between words and prose is wrapped."""
    widths = {}
    for column, cells in zip(table.columns, zip(*table.rows, strict=True), strict=True):
        width = max(map(len, [*column.title.split(), *map(str, cells)]))
        widths[column] = min(width, PROSE_WIDTH) if column.kind == "prose" else width
    return widths


def _tabular(table: Table) -> list[str]:
    widths = _widths(table)
    frame = printed(table, _cell, lambda text, column: _heading(text, column, widths.get(column, len(text))))
    alignments = "".join(map(_alignment, table.columns))
    styler = frame.style.hide(axis="index")
    lines = styler.to_latex(column_format=f"@{{}}{alignments}@{{}}", hrules=True, multicol_align="c").splitlines()
    body = lines.index(r"\midrule") + 1
    for row in reversed(blocks(table)):
        lines.insert(body + row, r"\addlinespace")
    for group, under in groupby(enumerate(table.columns, 1), lambda column: column[1].group):
        if group:
            numbers = [number for number, _ in under]
            lines[2] += rf" \cmidrule(lr){{{numbers[0]}-{numbers[-1]}}}"
    # After a rule of booktabs, a parenthesis would be read as its argument.
    return [*("{}" * line.startswith("(") + line for line in lines[:-1]), lines[-1] + "%"]


def _alignment(column: Column) -> str:
    return "r" if column.kind == "number" else "l"


def _heading(text: str, column: Column, width: int) -> str:
    lines = textwrap.wrap(one_line(text), max(width, 12), break_long_words=False, break_on_hyphens=False)
    stacked = r" \\ ".join(map(escape_latex, lines))
    if len(lines) < 2:
        return stacked
    return rf"\begin{{tabular}}[b]{{@{{}}{_alignment(column)}@{{}}}}{stacked}\end{{tabular}}"


def _cell(cell: Cell, column: Column) -> str:
    text = escape_latex(str(cell))
    if column.kind == "prose" and len(str(cell)) > PROSE_WIDTH:
        return rf"\parbox[t]{{{PROSE_WIDTH * 0.48:g}em}}{{\raggedright {text}\strut}}"
    if cell.mark == "best":  # Only the mean, as is usual.
        return rf"\textbf{{{escape_latex(cell.text)}}}{text.removeprefix(escape_latex(cell.text))}"
    return rf"\textbf{{{text}}}" if cell.mark else text
