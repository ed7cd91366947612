"""Sphinx hooks for the chapters: folded cells, figures, equations, search terms and buttons."""

import html
import json
import os
import re
import shutil
from pathlib import Path

import nbformat
import vl_convert
from docutils import nodes
from sphinx import addnodes

from dfresearch.plot import MEDIA_TYPE

VEGA_LITE = "5.8"  # The nearest on offer to the version inside JupyterLab.
FOLDED = {"prompt_show": "Show the settings", "prompt_hide": "Hide the settings"}


def fold_settings(app, doctree):
    for cell in doctree.findall(nodes.container):
        if "tag_settings" in cell["classes"]:
            cell["classes"].append("tag_hide-input")
            cell.attributes.update(FOLDED, hide_mode="input")


def add_alt_text(app, doctree):
    """MyST-NB drops a figure's alt text, which ``plot.show`` also gives as its plain form."""
    for image in doctree.findall(nodes.image):
        if image.parent.get("mime_type"):
            forms = {form["mime_type"]: form for form in image.parent.parent}
            image["alt"] = forms["text/plain"].astext()


def keep_equations_as_written(app, doctree, docname):
    r"""Stop Sphinx wrapping equations of several lines in ``split``, where ``\tag`` is an error."""
    for node in doctree.findall(nodes.math_block):
        if r"\tag" in node.astext() and not node.get("nowrap"):
            node[:] = [nodes.Text(rf"\[{node.astext()}\]")]
            node["nowrap"] = True


def link_to_experiment_pages(app, docname, source):
    """Point links to an experiment's file, which work in a clone, at its page on the site."""

    def page(link):
        name = link["stem"].replace("_", "-")
        if not Path(app.srcdir, f"book/results/{name}.md").exists():
            return link[0]
        return f"results/{name}.{'md' if link['end'] == ')' else 'html'}{link['end']}"

    to_file = r'dfresearch_studies/\w+/(?P<stem>\w+)\.py(?P<end>\)|\\?")'
    source[0] = re.sub(to_file, page, source[0])


def index_terms(app, doctree):
    """A chapter sets a term in italics where it defines it. Tell the search, in book.js."""
    if not app.env.docname.startswith("notebooks/"):
        return
    # In order, so that a subsection overrules the section around it. The top has no anchor.
    places = dict.fromkeys(doctree.findall(nodes.emphasis), "")
    for section in list(doctree.findall(nodes.section))[1:]:
        places |= dict.fromkeys(section.findall(nodes.emphasis), section["ids"][0])
    entries = [("single", term.astext(), place, "", None) for term, place in places.items()]
    doctree += addnodes.index(entries=entries)


def offer_without_solutions(app, pagename, template, context, doctree):
    """Write a chapter without its cells tagged ``solution``, and add it to the page's downloads."""
    if not pagename.startswith("notebooks/"):
        return
    notebook = nbformat.read(app.env.doc2path(pagename), as_version=4)
    notebook.cells = [c for c in notebook.cells if "solution" not in c.metadata.get("tags", [])]
    path = Path(app.outdir, f"without-solutions/{pagename}.ipynb")
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, path)
    (menu,) = [each for each in context["header_buttons"] if each["label"] == "download-buttons"]
    notebook_button = menu["buttons"][0]
    text, url = ".ipynb without solutions", f"../without-solutions/{pagename}.ipynb"
    menu["buttons"].insert(1, notebook_button | {"text": text, "url": url})


def zip_without_solutions(app, error):
    folder = app.outdir / "without-solutions"
    if not error:
        shutil.make_archive(folder, "zip", root_dir=folder)


def add_launch_buttons(app, config):
    """Link to the repository, Binder and Colab if the build is told the repository's address."""
    url = os.environ.get("DFRESEARCH_REPOSITORY")
    if not url:
        config.html_theme_options.update(repository_url="", launch_buttons={})
        return
    config.html_theme_options.update(
        repository_url=url,
        repository_branch=os.environ.get("DFRESEARCH_BRANCH", "main"),
        use_repository_button=True,
        launch_buttons={
            "binderhub_url": "https://mybinder.org",
            "colab_url": "https://colab.research.google.com",
            "notebook_interface": "jupyterlab",
        },
        # Not [chapters]: Colab has the rest of it, and a newer ipykernel can crash its runtime.
        extra_footer="On Colab, first run "
        f'<code>%pip install "dfresearch[onnx,save] @ git+{url}" onnxruntime</code>.',
    )


def drop_thebe(app, pagename, template, context, doctree):
    """The book has no live code, and Jupyter Book declares that library's constants twice."""
    scripts = context["script_files"]
    scripts[:] = [s for s in scripts if "thebe" not in f"{s.filename}{s.attributes}".lower()]


# The figures of ``plot.explore``, with a copy of the library that draws them.


def add_html_to_explore(app, docname, source):
    """Give each such output an HTML form, which MyST-NB knows how to place."""
    if MEDIA_TYPE not in source[0] or Path(app.env.doc2path(docname)).suffix != ".ipynb":
        return
    notebook = json.loads(source[0])
    for cell in notebook["cells"]:
        outputs = cell.get("outputs", [])
        for k, output in enumerate(outputs):
            if spec := output.get("data", {}).pop(MEDIA_TYPE, None):
                text = json.dumps(spec).replace("<", r"\u003c")
                alt = html.escape(spec["description"])
                output["data"]["text/html"] = (
                    f'<div class="explore" role="group" aria-label="{alt}">'
                    f'<script type="application/json">{text}</script></div>'
                )
                outputs[k : k + 2] = outputs[k + 1], output  # The instructions go first.
    source[0] = json.dumps(notebook)


def add_vega(app, pagename, template, context, doctree):
    if 'class="explore"' in context.get("body", ""):
        app.add_js_file("vega.js", loading_method="defer")
        app.add_js_file("explore.js", loading_method="defer")


def write_vega(app, error):
    # In a function of its own, so that its names cannot clash with the theme's.
    library = f"(() => {{{vl_convert.javascript_bundle(vl_version=VEGA_LITE)}}})();"
    Path(app.outdir, "_static/vega.js").write_text(library, encoding="utf-8")


def setup(app):
    app.connect("html-page-context", drop_thebe, priority=900)
    app.connect("html-page-context", offer_without_solutions, priority=900)
    app.connect("build-finished", zip_without_solutions)
    app.connect("doctree-read", fold_settings)
    app.connect("doctree-read", index_terms)
    app.connect("config-inited", add_launch_buttons)
    app.connect("source-read", link_to_experiment_pages)
    app.connect("doctree-read", add_alt_text)
    app.connect("doctree-resolved", keep_equations_as_written)
    app.connect("source-read", add_html_to_explore)
    app.connect("html-page-context", add_vega)
    app.connect("build-finished", write_vega)
