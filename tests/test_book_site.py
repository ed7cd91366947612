"""The built site, in a real browser. Run ``make html`` first."""

import html
import io
import os
import re
import shutil
import sys
import zipfile
from contextlib import contextmanager, suppress
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import unquote, urlsplit

import matplotlib
import nbformat
import numpy as np
import pybtex
import pytest
from PIL import Image
from playwright.sync_api import TimeoutError as PlaywrightTimeout
from playwright.sync_api import expect, sync_playwright

import dfresearch

ROOT = Path(__file__).parents[1]
SITE = ROOT / "_build/html"
PAGES = sorted(
    f"{path.parent.name}/{path.stem}.html"
    for pattern in ("book/*.md", "book/*.ipynb", "notebooks/*.ipynb")
    for path in ROOT.glob(pattern)
)
PAGES += [f"book/results/{name}.html" for name in ("idf-mnist", "blend-classes", "speed-threads")]
PAGES += [f"book/api/dfresearch.{name}.html" for name in ("BlendedForestClassifier", "weights")]
BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 375, "height": 740}

# The site uses the reader's fonts. On Linux those could be any, so the browser sees only
# Matplotlib's copy of DejaVu, which is among the widest. macOS and Windows always have their own.
FONTS = Path(matplotlib.get_data_path(), "fonts/ttf")
FONTCONFIG = """<fontconfig>
  <dir>{fonts}</dir>
  <cachedir>{cache}</cachedir>
  <alias><family>monospace</family><prefer><family>DejaVu Sans Mono</family></prefer></alias>
  <match><edit name="family" mode="append_last"><string>DejaVu Sans</string></edit></match>
</fontconfig>"""

FIND_FAULTS = r"""() => {
  const all = selector => [...document.querySelectorAll(selector)];
  const text = document.querySelector("article").cloneNode(true);
  text.querySelectorAll("pre, code, mjx-container").forEach(node => node.remove());
  const raw = text.textContent.match(/\$\$|\$[^$\n]*[\\_^][^$\n]*\$|\\[a-zA-Z]{2,}|\\[(\[]/g) ?? [];
  return [
    ...all("mjx-merror").map(node => "TeX error: " + node.dataset.mjxError),
    ...all("mjx-assistive-mml mtext[mathcolor=red]").map(node => "bad TeX: " + node.textContent),
    ...all("article .math:not(:has(mjx-container))").map(node => "raw math: " + node.textContent),
    ...raw.map(match => "raw TeX: " + match),
    ...all("img").filter(image => !image.naturalWidth).map(image => "broken image: " + image.src),
    ...all("article img").filter(image => !image.alt || image.alt.includes("_images/"))
      .map(image => "no alt text: " + image.src),
  ];
}"""
# The theme clips some boxes, so text can be cut off even though the page itself does not scroll.
FIND_OVERFLOW = """() => {
  const width = document.documentElement.clientWidth;
  const scrolls = node => node.tagName != "ARTICLE" &&
    (/auto|scroll/.test(getComputedStyle(node).overflowX) || scrolls(node.parentElement));
  const unseen = "mjx-assistive-mml, mjx-assistive-mml *, .headerlink";
  const cut = [...document.querySelectorAll(`article *:not(${unseen})`)]
    .filter(node => node.getBoundingClientRect().right > width + 1 && !scrolls(node.parentElement))
    .slice(0, 3).map(node => `too wide: <${node.localName}> ${node.textContent.slice(0, 60)}`);
  const barred = [...document.querySelectorAll("article span.math")]
    .filter(node => node.clientHeight && node.offsetHeight > node.clientHeight + 1)
    .map(node => "a scrollbar in a line of text: " + node.textContent);
  const silent = [...document.querySelectorAll("article :is(div, pre):not(.scrolls)")]
    .filter(node => /auto|scroll/.test(getComputedStyle(node).overflowX))
    .filter(node => node.checkVisibility() && node.scrollWidth > node.clientWidth + 2)
    .slice(0, 3).map(node => `no cue to scroll: ${node.textContent.slice(0, 60)}`);
  const sideways = document.documentElement.scrollWidth > width ? ["it scrolls sideways"] : [];
  return [...sideways, ...cut, ...barred, ...silent];
}"""


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


def write_fontconfig(folder):
    path = folder / "fonts.conf"
    text = FONTCONFIG.format(fonts=html.escape(str(FONTS)), cache=html.escape(str(folder)))
    path.write_text(text, encoding="utf-8")
    return path


@contextmanager
def browse(site, fontconfig):
    """Serve a folder and yield a browser context that can reach nothing else."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=site)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/"
        try:
            with sync_playwright() as playwright:
                # Scrollbars take room on Windows, and Playwright would hide them.
                browser = playwright.chromium.launch(
                    executable_path=BROWSER,
                    ignore_default_args=["--hide-scrollbars"],
                    env=os.environ | {"FONTCONFIG_FILE": str(fontconfig)},
                )
                context = browser.new_context(base_url=address, viewport=DESKTOP)
                context.route(lambda url: not url.startswith(address), lambda route: route.abort())
                yield context
        finally:
            server.shutdown()


def work_by_keyboard(figure):
    """Move each control of a figure by one step, and require the picture to change."""
    picture = figure.locator("svg.marks")
    expect(picture).to_be_visible(timeout=20_000)
    controls = figure.locator("input[type=range], input:checked")
    assert controls.count()
    for control in controls.all():
        before = picture.inner_html()
        at_end = control.input_value() == control.get_attribute("max")
        control.press("ArrowLeft" if at_end else "ArrowRight")
        expect(picture).not_to_have_js_property("innerHTML", before)


def overflows(page):
    """List what does not fit, once a busy machine has had time to lay the page out."""
    with suppress(PlaywrightTimeout):
        page.wait_for_function(f"({FIND_OVERFLOW})().length == 0", polling=200, timeout=5_000)
        return []
    return page.evaluate(FIND_OVERFLOW)


def settle(page):
    """Wait until the formulas and the figures to explore are drawn."""
    page.wait_for_load_state()
    page.evaluate(
        "async () => { await window.MathJax?.startup?.promise; await document.fonts.ready }"
    )
    expect(page.locator(".explore:not(:has(svg.marks))")).to_have_count(0, timeout=20_000)


def faults(page, name):
    """Load a page and list what is wrong with it. The page is left at phone width."""
    found = []
    page.on("requestfailed", lambda request: found.append(f"outside or failed: {request.url}"))
    page.on("response", lambda reply: reply.status >= 400 and found.append(f"missing: {reply.url}"))
    page.on("pageerror", lambda error: found.append(f"script error: {error}"))
    page.on("console", lambda line: line.type == "error" and found.append(f"console: {line.text}"))
    page.goto(name)
    settle(page)
    found += page.evaluate(FIND_FAULTS) + overflows(page)
    if "results/" not in name:  # An experiment's whole table can have any number of columns.
        cut = page.locator("article .scrolls:visible").all_inner_texts()
        found += [f"scrolls on a desktop: {text[:60]}" for text in cut]
    for figure in page.locator(".explore").all():
        work_by_keyboard(figure)
    page.set_viewport_size(PHONE)
    page.wait_for_timeout(400)  # The sidebars slide away.
    return found + overflows(page)


@cache
def source_of(path):
    return path.read_text(encoding="utf-8")


def leads_somewhere(link):
    url = urlsplit(link)
    target = SITE / unquote(url.path).lstrip("/")
    anchor = f'id="{unquote(url.fragment)}"'
    return target.is_file() and (not url.fragment or anchor in source_of(target))


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    give_up = pytest.fail if os.environ.get("DFRESEARCH_REQUIRE_BROWSER") else pytest.skip
    if not BROWSER:
        give_up("Neither chromium nor google-chrome is on the PATH.")
    if not (SITE / "index.html").exists():
        give_up("The site is not built: run `make html`.")
    fontconfig = write_fontconfig(tmp_path_factory.mktemp("fonts"))
    with browse(SITE, fontconfig) as context:
        yield context


@pytest.fixture
def page(context):
    with context.new_page() as page:
        yield page


@pytest.mark.parametrize("name", PAGES)
def test_page_is_whole_self_contained_and_fits_a_phone(page, name):
    assert faults(page, name) == []
    links = page.evaluate("[...document.links].filter(a => a.host == location.host).map(String)")
    assert [link for link in set(links) if not leads_somewhere(link)] == []


def test_a_table_too_wide_for_a_desktop_is_a_fault(page):
    name = "book/notation.html"
    widened = source_of(SITE / name).replace("</th>", "</th><th>" + "wide" * 30 + "</th>", 1)
    page.route(f"**/{name}", lambda route: route.fulfill(body=widened, content_type="text/html"))
    (fault,) = faults(page, name)
    assert fault.startswith("scrolls on a desktop") and "widewide" in fault


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux finds its fonts by fontconfig.")
@pytest.mark.parametrize("tag, family", [("p", "DejaVu Sans"), ("pre", "DejaVu Sans Mono")])
def test_pages_are_measured_in_the_same_fonts_on_every_machine(page, tag, family):
    page.goto("book/cite.html")
    devtools = page.context.new_cdp_session(page)
    root = devtools.send("DOM.getDocument")["root"]["nodeId"]
    node = devtools.send("DOM.querySelector", {"nodeId": root, "selector": f"article {tag}"})
    devtools.send("CSS.enable")
    drawn_in = devtools.send("CSS.getPlatformFontsForNode", node)["fonts"]
    assert {font["familyName"] for font in drawn_in} == {family}


def test_the_cue_to_scroll_holds_still_where_code_almost_fits(page):
    page.goto("book/cite.html")
    block = page.locator("article pre").first
    cued = block.evaluate("""async box => {
      const frame = () => new Promise(requestAnimationFrame);
      box.style.width = "max-content";
      box.style.width = `${box.offsetWidth - 8}px`;
      const cued = [];
      while (cued.length < 10) cued.push(await frame().then(() => box.matches(".scrolls")));
      return cued.slice(4);
    }""")
    assert all(cued)


def test_the_cue_to_scroll_follows_a_font_that_arrives_late(page):
    page.goto("book/cite.html")
    block = page.locator("article pre").first
    block.evaluate("""box => Object.assign(box.style, {
      height: "9em", overflow: "hidden", fontFamily: "late, monospace",
    })""")
    expect(block).not_to_contain_class("scrolls")
    page.route("**/late.ttf", lambda route: route.fulfill(path=FONTS / "DejaVuSansMono.ttf"))
    font = "@font-face { font-family: late; src: url(late.ttf); size-adjust: 400% }"
    page.add_style_tag(content=font)
    expect(block).to_contain_class("scrolls")


def first_hit(page, query):
    page.goto(f"search.html?q={query}")
    first = page.locator("ul.search li a").first
    expect(first).to_be_visible(timeout=20_000)
    return first


@pytest.mark.parametrize(
    ("query", "place"),
    [
        ("out-of-bag", "notebooks/random-forests.html#"),
        ("bagging", "notebooks/random-forests.html"),
        ("Gini impurity", "notebooks/decision-trees.html#"),
        ("duality gaps", "notebooks/tree-weights.html#"),
        ("ForestClassifier", "book/api/dfresearch.ForestClassifier.html"),
    ],
)
def test_search_opens_where_a_term_is_defined(page, query, place):
    assert first_hit(page, query).get_attribute("href").startswith(place)


def test_search_quotes_no_tex(page):
    first_hit(page, "out-of-bag")
    expect(page.locator("ul.search p").nth(2)).to_be_visible(timeout=20_000)
    assert not re.search(r"\\[a-z(]", " ".join(page.locator("ul.search p").all_inner_texts()))


def expect_the_target_at_the_top(page):
    settle(page)
    top = page.locator(":target").evaluate("""async target => {
      for (let before; before !== scrollY; ) {  // A scroll may be passing the right place.
        before = scrollY;
        await new Promise(done => setTimeout(done, 700));
      }
      return target.getBoundingClientRect().top;
    }""")
    assert 0 <= top <= 80


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
@pytest.mark.parametrize(
    "name", ["tree-weights.html#the-experiment", "decision-trees.html#they-change-with-the-sample"]
)
def test_a_link_lands_on_its_heading(page, name, size):
    page.set_viewport_size(size)
    page.goto(f"notebooks/{name}")
    expect_the_target_at_the_top(page)
    # Whether a figure is late depends on the machine. So here is one that surely is, in a browser
    # that does not make up for it.
    page.add_style_tag(content="* { overflow-anchor: none } .tag_opening { padding-top: 500px }")
    expect_the_target_at_the_top(page)


def test_a_search_hit_lands_on_its_heading_and_lets_the_reader_leave(page):
    first_hit(page, "duality gap").click()
    page.wait_for_url("**/tree-weights.html#*")
    expect_the_target_at_the_top(page)
    page.keyboard.press("Home")
    page.wait_for_function("scrollY == 0")
    page.locator("summary").filter(has_text="Show the code").first.dispatch_event("click")
    page.wait_for_timeout(300)  # The page has grown, and must not jump back.
    assert page.evaluate("scrollY") == 0


def test_figures_agree_with_their_controls_after_back(page):
    def states():
        settle(page)
        page.wait_for_timeout(500)  # A browser restores controls a moment after they appear.
        controls = page.locator(".explore :is(input[type=range], input:checked)")
        texts = page.locator(".explore svg.marks").all_text_contents()
        return [control.input_value() for control in controls.all()], texts

    page.goto("notebooks/tree-weights.html")
    at_first = states()
    for figure in page.locator(".explore").all():
        work_by_keyboard(figure)
    moved = states()
    assert moved[0] != at_first[0] and moved[1] != at_first[1]
    page.locator("a.right-next").click()
    page.wait_for_url(lambda url: "tree-weights" not in url)
    page.go_back()
    assert states() in (at_first, moved)


def test_the_dark_theme_prints_as_the_light_one_does(page):
    def colours(scheme):
        page.emulate_media(media="screen", color_scheme=scheme)
        page.goto("notebooks/stacking.html")
        expect(page.locator("html")).to_have_attribute("data-theme", scheme)
        page.emulate_media(media="print")
        expect(page.locator("article summary:visible")).to_have_count(0)
        page.wait_for_timeout(500)  # Colours fade into each other.
        parts = page.locator("article :is(p, pre, pre span, td, img):visible")
        return parts.evaluate_all("""nodes => nodes.map(node => getComputedStyle(node))
            .map(style => [style.color, style.backgroundColor, style.filter])""")

    light, dark = colours("light"), colours("dark")
    assert dark == light and dark[0][0] == "rgb(0, 0, 0)"
    page.emulate_media(media="screen")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")


def test_a_chapter_leads_with_its_pictures_and_does_not_ask_to_be_run(page):
    page.goto("notebooks/decision-trees.html")
    settle(page)
    assert "run all cells" not in page.locator("article").text_content()
    expect(page.locator(".tag_settings pre")).to_be_hidden()
    opening, figure = page.locator(".tag_opening"), page.locator(".cell:has(.explore)").first
    in_order = [opening.locator("img"), opening.locator("summary")]
    in_order += [figure.locator(part) for part in ("p:has-text('Explore.')", "form", "svg.marks")]
    tops = [part.bounding_box()["y"] for part in in_order]
    assert tops == sorted(tops)
    page.goto("book/intro.html")
    expect(page.locator("article summary:visible", has_text="the code")).to_have_count(0)


def test_a_figure_to_explore_does_not_glare_in_the_dark(page):
    page.emulate_media(color_scheme="dark")
    page.goto("notebooks/stacking.html")
    settle(page)
    shot = Image.open(io.BytesIO(page.locator(".explore svg.marks").first.screenshot()))
    assert 120 < np.median(shot.convert("L")) < 200


def test_a_phone_enlarges_a_figure_and_shows_every_column_that_the_text_is_about(page):
    page.set_viewport_size(PHONE)
    page.goto("notebooks/decision-trees.html")
    image = page.locator("article img").first
    assert image.bounding_box()["width"] < PHONE["width"]
    image.click()
    assert image.bounding_box()["width"] > 1.5 * PHONE["width"]
    expect(page.locator("#ten-borrowers table")).not_to_have_count(0)
    expect(page.locator("#ten-borrowers .scrolls > table")).to_have_count(0)
    page.goto("book/slides.html")
    expect(page.locator("table.stacked")).to_have_count(2)
    expect(page.locator(".scrolls")).to_have_count(0)


def test_the_chapters_can_be_downloaded_without_their_solutions(page):
    page.goto("notebooks/stacking.html")
    link = page.locator("a", has_text="without solutions").get_attribute("href")
    with zipfile.ZipFile(SITE / "without-solutions.zip") as archive:
        assert archive.read("notebooks/stacking.ipynb") == (SITE / "notebooks" / link).read_bytes()
        for path in ROOT.glob("notebooks/*.ipynb"):
            handout = nbformat.reads(archive.read(f"notebooks/{path.name}").decode(), as_version=4)
            cells = nbformat.read(path, as_version=4).cells
            kept = [
                cell.source for cell in cells if "solution" not in cell.metadata.get("tags", [])
            ]
            assert [cell.source for cell in handout.cells] == kept


def test_the_contents_drawer_closes_after_a_tap(page):
    page.set_viewport_size(PHONE)
    page.goto("book/guide.html")
    page.locator(".secondary-toggle:visible").first.click()
    link = page.locator("dialog[open] a", has_text="Limits")
    link.click()
    expect(page.locator("dialog[open]")).to_have_count(0)


@pytest.mark.parametrize("name", ["weights.frank_wolfe", "ImprovedDeepForest.predict_proba"])
def test_a_link_to_the_api_page_leads_on_to_the_name_and_its_source(page, name):
    page.goto(f"book/api.html#dfresearch.{name}", wait_until="commit")
    page.locator(":target a:has(.viewcode-link)").click(timeout=60_000)
    page.wait_for_url("**/_modules/**")
    expect_the_target_at_the_top(page)
    lines = page.locator(":target, :target + span").all_inner_texts()  # One may be a decorator.
    assert f"def {name.split('.')[1]}(" in "".join(lines)


def test_names_lead_to_the_api_and_slides_to_the_code_that_does_the_work(page):
    page.goto("book/guide.html")
    page.get_by_role("link", name="splits=SparseOblique()").first.click()
    expect(page.locator(":target")).to_contain_text("splits.SparseOblique(")
    page.goto("book/slides.html")
    page.get_by_role("link", name="Programme", exact=True).click()
    expect(page.locator(":target + span")).to_contain_text("class Programme")


@pytest.mark.parametrize("name", ["book/cite.html", "book/results/idf-mnist.html"])
def test_bibtex_in_the_plain_style_has_a_year_and_a_version(page, name):
    page.goto(name)
    entry = page.locator(".highlight-bibtex pre").inner_text()
    printed = pybtex.format_from_string(entry, "plain", output_backend="text")
    assert re.search(rf"20\d\d\..*{dfresearch.__version__}", printed)


@pytest.mark.parametrize("name", ["classifiers-uci", "tldf-protocols"])
def test_the_widest_experiments_show_their_means_without_scrolling(page, name):
    page.goto(f"book/results/{name}.html")
    expect(page.locator("#means table").first).to_be_visible()
    expect(page.locator("#means .scrolls:visible")).to_have_count(0)


def test_menu_opens_on_a_phone(page):
    page.set_viewport_size(PHONE)
    page.goto("book/intro.html")
    link = page.locator(".bd-sidebar-primary a", has_text="Notation")
    expect(link).not_to_be_in_viewport()
    page.locator(".primary-toggle:visible").first.click()
    link.click()
    page.wait_for_url("**/notation.html")
