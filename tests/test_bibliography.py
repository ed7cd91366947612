"""The bibliography's page follows its BibTeX file, and every citation leads to an entry."""

import re
import runpy
from pathlib import Path

ROOT = Path(__file__).parents[1]
SCRIPT = runpy.run_path(str(ROOT / "book/scripts/bibliography.py"))
ENTRIES = [entry.fields for entry in SCRIPT["entries"]()]
ANCHORS = [re.sub(r"[^\w -]", "", entry["heading"]).lower().replace(" ", "-") for entry in ENTRIES]
PAGE = (ROOT / "book/bibliography.md").read_text(encoding="utf-8")

LINKS = {"doi": r"10\.\d{4,}/\S+", "eprint": r"\d{4}\.\d{4,5}", "url": r"https://\S+"}
WITHOUT_A_LINK = {"Perry talk", "Utkin 2017"}


def test_the_page_is_what_the_script_writes():
    assert SCRIPT["page"]() == PAGE, "Edit references.bib, then run book/scripts/bibliography.py"


def test_every_entry_but_the_talks_has_a_link():
    bare = {entry["heading"] for entry in ENTRIES if not any(name in entry for name in LINKS)}
    assert bare == WITHOUT_A_LINK


def test_links_are_well_formed():
    for entry in ENTRIES:
        for name, pattern in LINKS.items():
            assert name not in entry or re.fullmatch(pattern, entry[name]), entry["heading"]


def test_no_two_entries_share_an_anchor():
    assert len(set(ANCHORS)) == len(ANCHORS)


def test_every_cited_anchor_exists():
    cited = {("bibliography.md", anchor) for anchor in re.findall(r"\]\(#([^)]*)\)", PAGE)}
    for pattern in ("notebooks/*.ipynb", "book/*.ipynb", "book/*.md"):
        for path in ROOT.glob(pattern):
            found = re.findall(r"bibliography\.md#([\w-]+)", path.read_text(encoding="utf-8"))
            cited |= {(path.name, anchor) for anchor in found}
    assert any(name.endswith(".ipynb") for name, _ in cited)
    assert sorted((name, anchor) for name, anchor in cited if anchor not in ANCHORS) == []
