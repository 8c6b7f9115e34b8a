"""A table as LaTeX that plain pdflatex compiles, whatever its characters, and that fits the page."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator
from dataclasses import replace

from lipbnn.report.tables.formats import one_line
from lipbnn.report.tables.table import PROSE_WIDTH, Cell, Column, Table

LINES_PER_PAGE = 42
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
    lines = list(_tabular(table))
    if table.trial:
        lines.insert(-1, rf"\multicolumn{{{len(table.columns)}}}{{c}}{{\textbf{{Trial, not a result}}}} \\")
    return "\n".join([r"% Needs \usepackage{booktabs}.", *lines]) + "\n"


def to_latex(table: Table, name: str = "") -> str:
    """One float per page, labelled `tab:NAME`. With graphicx loaded, one that is wider than the text shrinks to fit."""
    lines = [r"% Needs \usepackage{booktabs,graphicx}."]
    kind = "table*" if sum(width + 2 for width in table.widths) > COLUMN_WIDTH else "table"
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


def _tabular(table: Table) -> Iterator[str]:
    alignments = ["r" if column.kind == "number" else "l" for column in table.columns]
    yield rf"\begin{{tabular}}{{@{{}}{''.join(alignments)}@{{}}}}"
    yield r"\toprule"
    if any(column.group for column in table.columns):
        yield _row([rf"\multicolumn{{{span}}}{{c}}{{{escape_latex(group)}}}" for group, span in table.groups])
        end = 0
        for group, span in table.groups:
            end += span
            if group:
                yield rf"\cmidrule(lr){{{end - span + 1}-{end}}}"
    yield _row(list(map(_heading, table.columns, alignments, table.widths)))
    yield r"\midrule"
    for opens_block, row in table.printed_rows():
        if opens_block:
            yield r"\addlinespace"
        yield _row(list(map(_cell, row, table.columns)))
    yield r"\bottomrule"
    yield r"\end{tabular}%"


def _row(cells: list[str]) -> str:
    # After a rule of booktabs, a parenthesis would be read as its argument.
    return "{}" * cells[0].startswith("(") + " & ".join(cells) + r" \\"


def _heading(column: Column, alignment: str, width: int) -> str:
    lines = textwrap.wrap(one_line(column.title), max(width, 12), break_long_words=False, break_on_hyphens=False)
    stacked = r" \\ ".join(map(escape_latex, lines))
    return rf"\begin{{tabular}}[b]{{@{{}}{alignment}@{{}}}}{stacked}\end{{tabular}}" if len(lines) > 1 else stacked


def _cell(cell: Cell, column: Column) -> str:
    text = escape_latex(str(cell))
    if column.kind == "prose" and len(str(cell)) > PROSE_WIDTH:
        return rf"\parbox[t]{{{PROSE_WIDTH * 0.48:g}em}}{{\raggedright {text}\strut}}"
    if cell.mark == "best":  # Only the mean, as is usual.
        return rf"\textbf{{{escape_latex(cell.text)}}}{text.removeprefix(escape_latex(cell.text))}"
    return rf"\textbf{{{text}}}" if cell.mark else text
