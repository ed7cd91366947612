"""Sphinx hooks that put the package on the site: its API, its source, and the links to both.

The API's pages are written from the modules' ``__all__``.
"""

import inspect
import pkgutil
import re
import shutil
from functools import cache
from pathlib import Path

from docutils import nodes
from sphinx.addnodes import pending_xref
from sphinx.pycode import ModuleAnalyzer
from sphinx.util import logging

import dfresearch

MARKER = "<!-- public API -->"
# In a docstring: a section with its heading, and an entry's names, type and indented text.
SECTION = re.compile(r"^(?:Parameters|Attributes)\n-+\n(?:.+\n|\n(?= ))*", re.MULTILINE)
ENTRY = re.compile(r"^(\w+(?:, \w+)*)( : .*)?\n((?: .*\n|\n(?= ))*)", re.MULTILINE)
ROOT = Path(dfresearch.__file__).parents[1]
# A plain link, such as [`grow_tree`](../dfresearch/trees/grow.py), which also works in a clone.
LINK = r"\[`([\w.]+)`\]\(\.\./(dfresearch/[\w/]+\.py)\)"


def public_api():
    """Map each public module to the names in its ``__all__`` that no earlier module exports."""
    children = [module.name for module in pkgutil.iter_modules(dfresearch.__path__, "dfresearch.")]
    seen, api = set(), {}
    for path in ["dfresearch", *children]:
        module = pkgutil.resolve_name(path)
        exported = {name: getattr(module, name) for name in getattr(module, "__all__", [])}
        names = [name for name, value in exported.items() if id(value) not in seen]
        seen.update(map(id, exported.values()))
        if names:
            api[path] = names
    return api


def summary(module, names):
    """Give a table of the names and their first sentences, in reStructuredText."""
    rows = "".join(f"   {name}\n" for name in names)
    return f".. currentmodule:: {module}\n\n.. autosummary::\n   :nosignatures:\n\n{rows}"


def description(module, name):
    path, documented = f"{module}.{name}", pkgutil.resolve_name(f"{module}:{name}")
    if inspect.isclass(documented):
        return f".. autoclass:: {path}\n   :members:\n   :inherited-members:\n"
    return f".. {'autofunction' if callable(documented) else 'autodata'}:: {path}\n"


def write_pages(app):
    """Write a page for each name in ``dfresearch`` itself, and one for each other module."""
    folder = Path(app.srcdir, "book/api")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()

    def write(path, title, *parts):
        text = "\n".join([title, "=" * len(title), "", *parts])
        (folder / f"{path}.rst").write_text(text, encoding="utf-8")

    modules = public_api()
    for name in modules.pop("dfresearch"):
        write(f"dfresearch.{name}", name, description("dfresearch", name))
    for module, names in modules.items():
        entries = [description(module, name) for name in names]
        write(module, module, f".. automodule:: {module}\n", summary(module, names), *entries)


def write_contents(app, docname, source):
    if MARKER in source[0]:
        sections = [
            f"## {{py:mod}}`{module}`\n\n```{{eval-rst}}\n{summary(module, names)}```\n"
            for module, names in public_api().items()
        ]
        source[0] = source[0].replace(MARKER, "\n".join(sections))


@cache
def spellings():
    """Map the ways in which the text writes a public name to its full path."""
    paths = {}
    for module, names in public_api().items():
        for name in names:
            path = f"{module}.{name}"
            paths[path] = paths[path.removeprefix("dfresearch.")] = path
            if name[0].isupper():  # A bare `table` or `load` could be anything.
                paths[name] = path
        if module != "dfresearch":  # That is also the command.
            paths[module] = module
    return paths


def link_names(app, doctree):
    """Link each piece of code in a sentence or table to the first public name in it."""
    for code in list(doctree.findall(nodes.literal)):
        known = [word for word in re.findall(r"[\w.]+", code.astext()) if word in spellings()]
        if known and isinstance(code.parent, nodes.paragraph):
            link = pending_xref(refdomain="py", reftype="obj", reftarget=spellings()[known[0]])
            code.parent.replace(code, link)
            link.append(code)


def skip_borrowed_members(app, what, name, member, skip, options):
    """Leave the methods that come from scikit-learn or Python to their own documentation."""
    owner = getattr(member, "__objclass__", member)  # A method written in C has no module.
    origin = getattr(owner, "__module__", None) or ""
    borrowed = origin.startswith(("sklearn", "builtins")) or name.endswith("_request")
    return True if what in ("class", "exception") and borrowed else None


def one_entry_for_each_name(app, what, name, documented, options, lines):
    """Repeat the text of an entry such as ``a, b`` for each name, with that name's default."""
    if not callable(documented):
        return
    parameters = inspect.signature(documented).parameters

    def expand_entry(entry):
        names, kind, text = entry.groups()
        expanded = ""
        for name in names.split(", "):
            default = getattr(parameters.get(name), "default", inspect.Parameter.empty)
            stated = "" if default is inspect.Parameter.empty else f" : default={default!r}"
            expanded += f"{name}{kind or stated}\n{text}"
        return expanded

    docstring = "\n".join(lines) + "\n"
    docstring = SECTION.sub(lambda section: ENTRY.sub(expand_entry, section[0]), docstring)
    lines[:] = docstring.splitlines()


# The source, and links to its lines.


def address(file, name):
    """Give the page and line at which a file defines a function, class or method."""
    analyzer = ModuleAnalyzer.for_file(str(ROOT / file), file)
    analyzer.find_tags()
    _, line, _ = analyzer.tags.get(name, (None, 0, None))
    if not line:
        logging.getLogger(__name__).warning(f"A link says that {file} defines {name}. It does not.")
    return f"_modules/{file.removesuffix('.py')}.html#line-{line}"


def link_from_the_api(domain, entry):
    """Lead to the definition, which for an inherited method is in another class."""
    *owner, name = entry["fullname"].split(".")
    member = getattr(pkgutil.resolve_name(".".join([entry["module"], *owner])), name, None)
    member = getattr(member, "fget", member)  # A property's code is in its getter.
    if not callable(member):
        return None
    file = Path(inspect.getfile(inspect.getmodule(member))).relative_to(ROOT)
    return f"../../{address(file.as_posix(), member.__qualname__)}"


def link_from_the_text(app, docname, source):
    def as_html(link):
        name, file = link.groups()
        return f"<a href='../{address(file, name)}'><code class='literal'>{name}</code></a>"

    source[0] = re.sub(LINK, as_html, source[0])


def source_pages(app):
    for path in sorted(ROOT.glob("dfresearch/**/*.py")):
        file = path.relative_to(ROOT).as_posix()
        code = path.read_text(encoding="utf-8")
        listing = app.builder.highlighter.highlight_block(code, "python", linespans="line")
        context = {"title": file, "body": f"<h1>{file}</h1>{listing}"}
        yield f"_modules/{file.removesuffix('.py')}", context, "page.html"


def setup(app):
    app.connect("builder-inited", write_pages)
    app.connect("source-read", write_contents)
    app.connect("doctree-read", link_names)
    app.connect("autodoc-skip-member", skip_borrowed_members)
    # Napoleon, which reads the sections, has the default priority of 500.
    app.connect("autodoc-process-docstring", one_entry_for_each_name, priority=400)
    app.config.linkcode_resolve = link_from_the_api
    app.connect("source-read", link_from_the_text)
    app.connect("html-collect-pages", source_pages)
