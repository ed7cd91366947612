"""Run the chapters and build the site. The Makefile calls this; without make, call it yourself."""

import argparse
import os
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import nbformat
from nbclient import NotebookClient

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "_build"


def notebooks(root):
    return sorted([*root.glob("notebooks/*.ipynb"), *root.glob("book/*.ipynb")])


def compile_kernels():
    """Fill numba's cache once, before parallel workers would each compile the same code."""
    from dfresearch import ForestClassifier, datasets

    X, y = datasets.make_trunk(20, random_state=0)
    ForestClassifier(n_estimators=2, random_state=0).fit(X, y).predict(X)


def execute(notebook):
    """Replace a notebook's outputs, keeping nothing that differs between two equal runs."""
    os.environ.pop("MPLBACKEND", None)
    NotebookClient(notebook, timeout=900, record_timing=False, coalesce_streams=True).execute()
    notebook.metadata.language_info = {"name": "python", "pygments_lexer": "ipython3"}


def refresh(path):
    """Run a chapter, and store its outputs."""
    notebook = nbformat.read(path, as_version=4)
    try:
        execute(notebook)
    except Exception as error:
        raise RuntimeError(f"{path.name} failed:\n{error}") from None
    nbformat.write(notebook, path)
    print(f"Ran {path.name}", flush=True)


def save_figures(path):
    """Run a chapter so that `plot.show` saves its figures as SVG and PDF, and store no outputs."""
    folder = BUILD / "figures" / path.stem
    shutil.rmtree(folder, ignore_errors=True)
    os.environ["DFRESEARCH_FIGURES"] = str(folder)
    execute(nbformat.read(path, as_version=4))
    print(f"The figures are in {folder}", flush=True)


def run_all(action, paths):
    compile_kernels()
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    with ProcessPoolExecutor(2) as pool:
        list(pool.map(action, paths))


def build_site(source=ROOT):
    """Build the site from the chapters' stored outputs."""
    import result_pages

    result_pages.write_all(source, ROOT)
    shutil.rmtree(BUILD / "html", ignore_errors=True)
    command = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()", "build"]
    command += [source, "--toc", source / "book/_toc.yml", "--path-output", ROOT]
    # Without --all, a page that warned in the last build is skipped and this build passes.
    if subprocess.run([*command, "-W", "--keep-going", "--all", "-q"]).returncode:
        sys.exit("The site did not build cleanly.")
    print(f"The book is at {(BUILD / 'html/index.html').as_uri()}")


def build_book():
    """Run copies of the chapters, so that the work tree stays clean, and build the site."""
    source = BUILD / "source"
    shutil.rmtree(source, ignore_errors=True)
    for folder in ("book", "notebooks"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("*_studies"))
    shutil.copy(ROOT / "_config.yml", source)
    run_all(refresh, notebooks(source))
    build_site(source)


COMMANDS = {"book": build_book, "html": build_site, "compile": compile_kernels}
FOR_CHAPTERS = {"refresh": refresh, "figures": save_figures}


def main():
    chapters = {path.stem: path for path in notebooks(ROOT)}
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, action in (COMMANDS | FOR_CHAPTERS).items():
        command = commands.add_parser(name, help=action.__doc__)
        if name in FOR_CHAPTERS:
            command.add_argument("chapter", nargs="+", choices=[*chapters, "all"])
    arguments = parser.parse_args()
    if arguments.command in COMMANDS:
        COMMANDS[arguments.command]()
    else:
        paths = [path for name, path in chapters.items() if {name, "all"} & set(arguments.chapter)]
        run_all(FOR_CHAPTERS[arguments.command], paths)


if __name__ == "__main__":
    main()
