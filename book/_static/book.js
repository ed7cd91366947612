// Whatever is wider than its box says so, since a phone shows no scrollbar.
const BOXES = "div.math, .pst-scrollable-table-container, .dfresearch-table > div, .highlight pre";
const boxes = document.querySelectorAll(`article :is(${BOXES})`);
function markIfCut(box) {
  box.classList.remove("scrolls"); // The cue changes the widths, so measure without it.
  box.classList.toggle("scrolls", box.scrollWidth > box.clientWidth + 1);
}
const resizes = new ResizeObserver((entries) => entries.forEach(({ target }) => markIfCut(target)));
boxes.forEach((box) => resizes.observe(box));
// Until its own font arrives, an equation is drawn in another, which can stick out of the box.
document.fonts.addEventListener("loadingdone", () => boxes.forEach(markIfCut));

// The contents drawer would stay over the section that it has just opened.
const drawer = document.getElementById("pst-secondary-sidebar-modal");
drawer?.addEventListener("click", (event) => event.target.closest("a") && drawer.close());

// Sphinx's search: put first the sections that name the query, in the book's order, since the
// earliest defines it. And quote only prose.
if (typeof Search !== "undefined") {
  const { _performSearch: findPages, htmlToText } = Search;

  Search._performSearch = (query, ...terms) => {
    const { alltitles, docnames, filenames, titles } = Search._index;
    const plain = (text) => text.toLowerCase().replaceAll("-", " ").trim();
    const sections = [];
    for (const [title, places] of Object.entries(alltitles)) {
      if (!plain(title).includes(plain(query))) continue;
      for (const [page, id] of places) {
        if (!docnames[page].startsWith("notebooks/")) continue;
        const label = id ? `${titles[page]} > ${title}` : title;
        const chapter = Number(titles[page].match(/\d+/));
        sections.push([docnames[page], label, id ? `#${id}` : "", null, -chapter, filenames[page]]);
      }
    }
    const isNew = (hit) => !sections.some((own) => own[0] === hit[0] && own[2] === hit[2]);
    // The list is shown from its end.
    return [...findPages(query, ...terms).filter(isNew), ...sections.sort((a, b) => a[4] - b[4])];
  };

  Search.htmlToText = (html, anchor) => {
    const page = new DOMParser().parseFromString(html, "text/html");
    const skipped = ".math, details, .cell_input, .bd-header-article, .onlyprint, .bd-sidebar-secondary";
    page.querySelectorAll(skipped).forEach((node) => node.replaceWith(" … "));
    return htmlToText(page.documentElement.outerHTML, anchor);
  };
}
