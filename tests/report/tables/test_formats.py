"""Users' text stays text in every format, as judged by a parser of that format."""

import html
import math
import re
import shutil
from xml.etree import ElementTree

import mistune
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lipbnn.report import labels
from lipbnn.report.tables.formats import one_line, to_frame, to_html, to_markdown, to_text
from lipbnn.report.tables.latex import escape_latex, to_latex
from lipbnn.report.tables.table import Cell, Column, Table

AWKWARD = [
    "<b>R&D</b> &amp; 100% a_b_c #1 $x$ {y} ~z~ ^",
    "[link](x) *star* `code` | \\input{x} \"double\" 'single' --",
    "(round) Müller, José, Dvořák, Łukasz, Wałęsa, Nguyễn, Straße, “quoted”",
    "α² λ ε ∞ Δ Ω ± ‖W‖₂ † ≤ 日本語 Жук 🙂",
    "=SUM(A1)\nsecond line\x1b[31m",
]
needs_pdflatex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")


def table_of(text):
    columns = (Column(text, kind="word"), Column(text, group=text, kind="prose"), Column("n"))
    return Table(text, f"Of {text}", columns, ((Cell(text), Cell(text), Cell("−1.5", "0.2")),) * 2, 1)


def body_cells(markup):
    return ["".join(cell.itertext()).replace("\u00a0", " ") for cell in ElementTree.fromstring(markup).find("tbody")[0]]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sampled_from(AWKWARD) | st.text("ab <>&|*_`[]()\\$#~!\n;", min_size=1).filter(str.strip))
def test_text_survives_html_and_markdown(text):
    expected = [one_line(text), one_line(text), "−1.5 ± 0.2"]
    assert body_cells(to_html(table_of(text))) == expected
    page = mistune.create_markdown(escape=False, plugins=["table", "strikethrough", "math"])(
        to_markdown(table_of(text))
    )
    assert body_cells(re.search("<table>.*</table>", page, re.DOTALL)[0]) == expected
    assert html.unescape(re.search("<h3>([^<]*)</h3>", page)[1]) == one_line(text)


def test_csv_has_plain_numbers_and_no_formulas(study):
    made = study({"e": {"attacks": [], "lipschitz": False, "seed": 1, "grid": {"kind": {"=1+1": {}, "@x": {}}}}})
    assert [row["Kind"] for row in made.rows("e-calibration")] == ["'=1+1", "'@x"]
    assert list(to_frame(table_of("x")).iloc[0]) == ["x", "x", "-1.5", "0.2"]


def test_a_unit_is_printed_with_its_number_and_kept_apart_in_a_csv():
    cells = [Cell("10.6", note="%"), Cell("100", note="times"), Cell("+3.0", note="points")]
    assert [*map(str, cells)] == ["10.6%", "×100", "+3.0 points"]
    frame = to_frame(Table("", "", (Column("Effect"),), tuple((cell,) for cell in cells), 0))
    assert frame["Effect"].astype(float).tolist() == [10.6, 100, 3]


def test_text_cannot_drive_the_terminal():
    assert "\x1b" not in to_text(table_of(AWKWARD[-1]))


@needs_pdflatex
def test_any_text_compiles_even_without_graphicx(pdflatex):
    every = "".join(map(chr, [*range(1, 0x250), *range(0x370, 0x400), *range(0x2000, 0x2090)]))
    texts = [*AWKWARD, *(every[start : start + 100] for start in range(0, len(every), 100))]
    assert "Output written" in pdflatex(map(to_latex, map(table_of, texts)), "booktabs")


def test_latex_keeps_symbols_and_accents():
    assert escape_latex("é 5% α² L∞ a--b") == r"\'{e} 5\% ${\alpha}$${{}^2}$ L$_\infty$ a-{}-b"


@needs_pdflatex
def test_a_long_and_wide_table_fits_its_pages(pdflatex):
    rows = tuple((Cell(f"row {i}"), *[Cell("12.3", "4.5")] * 9) for i in range(100))
    source = to_latex(Table("Title", "Caption", tuple(Column(f"c{j}") for j in range(10)), rows, 1))
    log = pdflatex([source])
    assert "Overfull" not in log and "too large" not in log
    assert re.findall(r"row (\d+) &", source) == [str(i) for i in range(100)]


def test_repeated_labels_are_printed_once():
    rows = tuple((Cell(a), Cell(b), Cell("1")) for a in "pq" for b in "xy")
    table = Table("", "", (Column("a", kind="word"), Column("b", kind="word"), Column("n", "all")), rows, 2)
    assert [line.split() for line in to_text(table).splitlines()[-4:]] == [[*"px1"], [*"y1"], [*"qx1"], [*"y1"]]
    assert re.search(r"y & 1 \\\\\n\\addlinespace\nq & x", to_latex(table)) and r"\cmidrule(lr){3-3}" in to_latex(table)


@given(st.integers(0, 999))
def test_a_half_rounds_up_wherever_its_float_lies(tenths):
    assert labels.number(labels.metric("clean_accuracy"), (tenths + 0.5) / 1000) == f"{(tenths + 1) / 10:.1f}"


def test_a_small_setting_is_written_out():
    assert labels.coordinate_label("sebr_lambda", 2e-5) == labels.cell_label("sebr_lambda = 2e-05") == "λ = 0.00002"
    assert labels.value_label("method", "lr-2e-05") == "lr-2e-05"


@pytest.mark.parametrize(
    ("metric", "value", "text"),
    [
        ("clean_accuracy", 0.94549, "94.5"),
        ("clean_accuracy", -1e-9, "0.0"),
        ("product_bound", 13416.7, "13417"),
        ("product_bound", 9.9999, "10.0"),
        ("product_bound", 1e-12, "0.0000"),
        ("product_bound", 2.5e11, "2.50e11"),
        ("product_bound", math.inf, "∞"),
        ("product_bound", math.nan, "–"),
        ("your_own", -0.012345, "−0.0123"),
    ],
)
def test_numbers(metric, value, text):
    assert labels.number(labels.metric(metric), value) == text
