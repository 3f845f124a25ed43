import re
import runpy

from support import ROOT

from clperf.suites.selectors import parse_selectors

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_catalogue_is_current():
    assert (
        runpy.run_path(ROOT / "docs/catalogue.py")["page"]() == (ROOT / "docs/cases.md").read_text()
    )


def test_every_id_in_the_docs_parses():
    pattern = r"\b(?:buffer|image|host|gl)\.\w+:\w+=[\w.,=+]*\w"
    ids = [case for page in PAGES for case in re.findall(pattern, page.read_text())]
    assert ids and all(parse_selectors(case) for case in ids)


def test_every_link_leads_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
