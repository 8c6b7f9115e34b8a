"""Every link between the pages, and every page that the project's files name, leads somewhere."""

import html
import re
from pathlib import Path

import pytest

from lipbnn.shipped import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page: Path) -> str:
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def anchors(page: Path) -> set[str]:
    """As a forge makes them from the headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", html.unescape(heading).lower()).replace(" ", "-") for heading in headings}


def resolves(link: str, page: Path) -> bool:
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_relative_links_resolve(page):
    links = re.findall(r"\]\((?!https?://)([^)\s]+)\)", prose(page))
    assert [link for link in links if not resolves(link, page)] == []


def test_the_pages_that_code_and_studies_name_exist():
    named = {
        (link, file.relative_to(ROOT).as_posix())
        for folder in ("src", "rules", "scripts", "studies", "profiles", "notebooks", "benchmarks")
        for file in (ROOT / folder).rglob("*")
        if file.suffix in (".py", ".in", ".j2", ".smk", ".yaml", ".json", ".ipynb")
        for link in re.findall(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?", file.read_text("utf-8"))
    }
    assert named
    assert [(link, file) for link, file in sorted(named) if not resolves(link, ROOT / "README.md")] == []
