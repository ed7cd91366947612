"""Write book/bibliography.md from book/references.bib."""

import re
from pathlib import Path
from urllib.parse import urlsplit

from pybtex.database import parse_file

BOOK = Path(__file__).resolve().parents[1]
OPENING = """\
# Bibliography

<!-- book/scripts/bibliography.py writes this page. Edit references.bib, then run it. -->

Where we know a work through another source, its entry says so. To cite these works, download them
as BibTeX: [references.bib](references.bib).
"""


def entries():
    found = parse_file(BOOK / "references.bib", encoding="utf-8").entries.values()
    return sorted(found, key=lambda entry: entry.fields["heading"].lower())


def authors(entry):
    *first, last = [
        " ".join(p.bibtex_first_names + p.prelast_names + p.last_names + p.lineage_names)
        for p in entry.persons["author"]
    ]
    ending = "et al." if last == "others" else f"and {last}"
    return f"{', '.join(first)} {ending}" if first else last


def publication(fields):
    """Say where and when, as in ``Machine Learning 45(1), 5--32, 2001``."""
    places = [fields.get(name) for name in ("journal", "booktitle", "publisher", "howpublished")]
    issue = f"({fields['number']})" if "number" in fields else ""
    place = join(" ", *places, fields.get("volume", "") + issue)
    date = join(" ", fields.get("month"), fields.get("year"))
    return join(", ", place, fields.get("pages"), date)


def links(fields):
    if doi := fields.get("doi"):
        yield f"[doi:{doi}](https://doi.org/{doi})"
    if eprint := fields.get("eprint"):
        yield f"[arXiv:{eprint}](https://arxiv.org/abs/{eprint})"
    if url := fields.get("url"):
        yield f"[{urlsplit(url).hostname}]({url})"


def join(separator, *parts):
    return separator.join(filter(None, parts))


def sentence(text):
    text = re.sub(r"[{}]", "", text).replace("--", "–")
    return text if not text or text.endswith((".", "?")) else f"{text}."


def section(entry):
    fields = entry.fields
    citation = join(
        "\n",
        sentence(authors(entry)),
        f"*{sentence(fields['title'])}*",
        sentence(publication(fields)),
        sentence(fields.get("note", "")),
        ",\n".join(links(fields)),
    )
    return join("\n\n", f"## {fields['heading']}", citation, fields.get("annote")) + "\n"


def page():
    return "\n".join([OPENING, *map(section, entries())])


if __name__ == "__main__":
    (BOOK / "bibliography.md").write_text(page(), encoding="utf-8", newline="\n")
