"""The report, read as a browser would parse it."""

import base64
import io
import re
import shutil
import tempfile
from html import unescape

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from PIL import Image

from lipbnn import shipped
from lipbnn.errors import LipbnnError
from lipbnn.files import read_json, write_json
from lipbnn.report.build import execute, write_report
from lipbnn.report.chapter import Chapter
from lipbnn.report.figures.write import KINDS
from lipbnn.report.page.render import markdown
from lipbnn.report.selection import read_selection
from lipbnn.report.tables.presets import PRESETS
from lipbnn.report.tables.writing import make_tables
from lipbnn.results.reading import read_results

ODD = """<i>R&D</i> _100%_ $x$ "a" 'b' \\n {{ c }}"""
NOTEBOOKS = sorted((shipped.ROOT / "notebooks").glob("*.ipynb"))
STUDY = {
    "title": ODD,
    "description": ODD,
    "chapters": ["own.ipynb", "untitled.ipynb"],
    "experiments": {
        "first": {"description": ODD, "report": {"section": ODD}, "prior_variance": [0.1, 1], "seed": [1, 2]},
        "twin": {"extends": "first", "title": "Twin", "dataset": "mnist"},
        "second": {
            "title": "Penalised",
            "sebr_lambda": [0, 0.02],
            "lipschitz": False,
            "attacks": [{"method": "fgsm"}],
        },
    },
    "tables": {"mine": {"title": "My table", "experiment": "second", "columns": "clean_accuracy"}},
    "claims": [
        {
            "id": "a",
            "words": f"Nobody is perfect. {ODD}",
            "tests": [{"experiment": "first", "metric": "clean_accuracy", "each": "prior_variance", "below": 1}],
        }
    ],
}
OWN = [
    new_code_cell('results = "elsewhere"', metadata={"tags": ["parameters"]}),
    new_markdown_cell(
        "# My chapter\n\n## My part\n\nWith $\\beta^2$, ![a dot](dot.png) and ![far](http://127.0.0.1/a.png)"
    ),
    new_code_cell(
        "import sys\nfrom pathlib import Path\nimport beside\n"
        "print('<rows>', Path(results, 'metrics.csv').exists(), beside.WORD, Path(sys.executable).name)"
    ),
    new_code_cell("from IPython.display import Image\nImage('dot.png')"),
]


def dot():
    file = io.BytesIO()
    Image.new("L", (1, 1)).save(file, "png")
    return file.getvalue()


def index_figures(folder, *entries):
    """Drawing is tested elsewhere, and takes long."""
    items = [
        {"name": name, "kind": kind, "section": section, "title": name, "caption": ODD, "inches": [1, 1]}
        | {"experiments": ["first"]}
        for name, kind, section in entries
    ]
    write_json(folder / "figures" / "index.json", {"items": items})
    for item in items:
        (folder / "figures" / f"{item['name']}.png").write_bytes(dot())


@pytest.fixture(scope="module")
def folder(made_up, tmp_path_factory):
    root = tmp_path_factory.mktemp("report") / "a b é'"
    root.mkdir()
    nbformat.write(new_notebook(cells=OWN), root / "own.ipynb")
    nbformat.write(new_notebook(cells=[new_code_cell("len(results) > 0")]), root / "untitled.ipynb")
    (root / "dot.png").write_bytes(dot())
    (root / "beside.py").write_text("WORD = 'neighbour'")
    folder = made_up(root, STUDY)
    write_json(folder / "study.json", read_json(folder / "study.json") | {"plugins": {"m.py:f": "Shakes <i> it."}})
    index_figures(folder, ("one", "overview", ODD), ("two", "margin", ODD), ("three", "training", "Penalised"))
    return folder


@pytest.fixture(scope="module")
def page(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", "")  # As in a venv that is not activated.
        write_report(folder, threads=3)
    return (folder / "report.html").read_text(encoding="utf-8")


def chapters(page):
    return re.findall(r"<section .*?</section>", page, re.DOTALL)


def unfolded(html):
    return re.sub(r"<details.*?</details>", "", html, flags=re.DOTALL)


def test_findings_come_first_and_provenance_last(page):
    titles = [unescape(title) for title in re.findall(r"<h2><span>\w+</span> (.*?)</h2>", page)]
    assert titles[:-2] == ["Findings", ODD, "Penalised", "My chapter", "untitled"]
    assert re.findall(r"<h2><span>(\w)</span> Appendix: (\w+)", page) == [("A", "background"), ("B", "settings")]
    assert "Nobody is perfect." in unfolded(chapters(page)[0])
    assert "95% interval</div>" not in unfolded(chapters(page)[0])
    order = ("<strong>Nobody is perfect.", 'alt="one"', "Claims and verdicts", "My table", "<p>Shakes &lt;i", "<nav>")
    places = [page.index(words) for words in order]
    assert places == sorted(places)
    assert not re.search(r">paper<|Protocol", chapters(page)[0])
    assert "Abacus" in chapters(page)[-1]


def test_users_text_stays_text(page):
    assert "<i>" not in page
    assert unescape(re.search(r"<h1>(.*?)</h1>", page)[1]) == ODD
    assert unescape(page).count(ODD) >= 9


def test_the_theory_that_the_study_needs_is_in_the_appendix(page):
    for words in ("<strong>The prior<", "<strong>The penalty.", "(<em>FGSM</em>)"):
        assert [words in chapter for chapter in chapters(page)] == [False] * 5 + [True, False]
    assert "Linear bound" not in page
    assert "Certificates</h3>" not in page


def test_every_table_and_figure_appears_once_and_is_numbered_in_order(page, folder):
    for word, count in {"Table": len(make_tables(read_selection(read_results(folder)))), "Figure": 3}.items():
        assert re.findall(rf'class="number">{word} (\d+)', page) == [str(n + 1) for n in range(count)]
    assert re.findall(r"<summary>.*?(Figure \d)\.</span> (\w+)", page) == [("Figure 2", "two"), ("Figure 3", "three")]
    assert re.findall(r'alt="(one|two|three)"', unfolded(page)) == ["one"]


def test_page_is_self_contained_and_holds_no_local_path(page, folder):
    assert set(re.findall(r'src="(\w+):', page)) == {"data"}
    assert "<script" not in page
    assert folder.parents[2].name not in page
    targets = re.findall(r'href="#([^"]+)"', page)
    assert targets
    assert all(f'id="{target}"' in page for target in targets)


def test_own_chapter_runs_in_its_folder_with_its_code_folded(page):
    chapter = chapters(page)[3]
    assert "&lt;rows&gt; True neighbour python" in chapter
    assert chapter.count(base64.b64encode(dot()).decode()) == 2
    assert "<msup>" in chapter
    assert "beside" in chapter
    assert "beside" not in unfolded(chapter)


def test_failing_chapter_is_named_in_a_short_error(tmp_path, monkeypatch):
    deep = tmp_path / ("d" * 120)  # Too long for a socket.
    deep.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(deep))
    notebook = new_notebook(cells=[new_code_cell("x = 1\n{}['absent']")])
    with pytest.raises(LipbnnError, match=r"mine\.ipynb .* `x = 1`.* KeyError: 'absent'") as caught:
        execute(notebook, "mine.ipynb", tmp_path)
    assert len(str(caught.value).splitlines()) == 2


@pytest.mark.parametrize("content", ["print(1)", "[]", '{"nbformat": 4}'])
def test_a_chapter_that_is_no_notebook_is_named(made_up, tmp_path, content):
    (tmp_path / "bad.ipynb").write_text(content)
    folder = made_up(tmp_path, {"experiments": {"e": {"attacks": []}}, "chapters": ["bad.ipynb"]})
    with pytest.raises(LipbnnError, match=r"Cannot read the chapter .*bad\.ipynb"):
        write_report(folder)


def test_without_claims_the_main_table_is_the_finding(made_up, tmp_path):
    folder = made_up(tmp_path, {"experiments": {"e": {}}})
    index_figures(folder)
    assert "Clean accuracy" in Chapter(folder).findings() and not Chapter(folder, "").show("metrics")


def test_a_chapter_gives_its_numbers_and_makes_new_tables_and_plots(folder):
    chapter = Chapter(folder, ODD)
    assert set(chapter.metrics["experiment"]) == {"first", "twin"}
    (plot,) = chapter.plot(["clean_accuracy"], x="prior_variance", dataset="mnist").axes
    assert list(plot.lines[0].get_ydata()) == pytest.approx([88.5, 88.5])
    assert chapter.table(["clean_accuracy"], rows=["prior_variance"]).count("88.5") == 4
    with pytest.raises(LipbnnError, match="Did you mean 'prior_variance'"):
        chapter.plot(["clean_accuracy"], x="prior_varianse")


def test_the_notebooks_run_whole_as_a_reader_would_run_them(folder):
    cells = [cell for path in NOTEBOOKS for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]
    for cell in (cell for cell in cells if "parameters" in cell.metadata.get("tags", ())):
        cell.source, cell.metadata = cell.source.replace('"../results/demo"', repr(str(folder))), {}
    # A reference has no history, and this one has long names for its settings.
    again = [
        c.source for c in nbformat.read(shipped.ROOT / "notebooks/explore.ipynb", 4).cells if c.cell_type == "code"
    ]
    cells += [new_code_cell(text.replace("results/demo", "results/reference/blaas")) for text in again]
    done = execute(new_notebook(cells=nbformat.from_dict(cells)), "all", shipped.ROOT / "notebooks").cells
    drawing = r"\.plot\(|sns\.stripplot|^ *dots\("
    plots = [cell for cell in done if re.search(drawing, cell.source, re.MULTILINE)]
    assert len(plots) > 6 and all(any("image/png" in out.get("data", {}) for out in cell.outputs) for cell in plots)


@pytest.mark.parametrize(
    ("rows", "words"),
    [("", "^$"), ("True\nTrue\n", "agrees with.*2 of the 2"), ("True\nFalse\n", "departs.*1 of the 2")],
)
def test_agreement_with_the_reference(folder, tmp_path, rows, words):
    copy = shutil.copytree(folder, tmp_path / "copy")
    chapter = Chapter(copy)
    (copy / "reference.csv").write_text("ours,reference,agrees\n" + "".join(f"1,1,{row}\n" for row in rows.split()))
    assert re.search(words, chapter.agreement())


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_shipped_notebooks_have_no_outputs_and_their_formulas_convert(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    for cell in (cell for cell in notebook.cells if cell.cell_type == "markdown"):
        html = markdown(cell.source, path.parent)
        assert not {"$", "\\"} & set(html), cell.source


def test_every_kind_of_figure_and_table_has_its_place_in_a_chapter():
    code = (shipped.ROOT / "notebooks" / "question.ipynb").read_text(encoding="utf-8")
    assert {kind for kind in [*KINDS, *PRESETS] if f'\\"{kind}\\"' not in code} == set()


def test_a_broken_formula_is_shown_as_written():
    assert "<code>x^</code>" in markdown("$x^$", shipped.ROOT)
