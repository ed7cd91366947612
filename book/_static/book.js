const article = document.querySelector("article, .bd-search-container");
const phone = matchMedia("(max-width: 600px)");

function replaceText(root, old, by) {
  const texts = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const text = texts.currentNode;
    if (text.data.includes(old)) text.data = text.data.replaceAll(old, by);
  }
}

// In a sentence, a mean stays on the line of its interval, and a comma on that of its formula.
for (const sentence of article.querySelectorAll(".cell_output > :is(p, ul)")) {
  replaceText(sentence, " ± ", "\xa0±\xa0");
}
for (const formula of article.querySelectorAll("span.math")) {
  const [marks] = formula.nextSibling?.data?.match(/^[,.:;?)]+/) ?? [];
  if (!marks) continue;
  formula.nextSibling.deleteData(0, marks.length);
  const line = document.createElement("span");
  line.className = "unbroken";
  formula.replaceWith(line);
  line.append(formula, marks);
}

// A table that does not fit a phone becomes a list of rows, with a label for each cell, if it holds
// sentences or if its settings leave no room for its first result.
function stackIfUnreadable(table, width) {
  const cells = [...table.querySelectorAll("tbody :is(td, th)")];
  const result = table.closest(".dfresearch-table") && cells.find((cell) => cell.textContent.includes("±"));
  const hidesResults = result && result.offsetLeft + result.offsetWidth > width;
  if (!hidesResults && !cells.some((cell) => cell.textContent.length > 45)) return;
  const headings = table.tHead?.rows[0].cells;
  for (const cell of cells) {
    cell.dataset.label = headings?.[cell.cellIndex]?.innerText ?? "";
    cell.classList.toggle("blank", !cell.textContent.trim());
  }
  table.classList.add("stacked");
}

// Whatever else is wider than its box says so, since a phone shows no scrollbar.
const BOXES = "div.math, .pst-scrollable-table-container, .dfresearch-table > div, .highlight pre";
const boxes = article.querySelectorAll(BOXES);
function markIfCut(box) {
  const isCut = () => box.scrollWidth > box.clientWidth + 1;
  const table = box.querySelector("table");
  // Both change the widths, so measure without them.
  box.classList.remove("scrolls");
  table?.classList.remove("stacked");
  // An interval may go under its mean, if that is what it takes to show every column.
  if (table && isCut()) replaceText(table, "\xa0±", " ±");
  if (table && phone.matches && isCut()) stackIfUnreadable(table, box.clientWidth);
  box.classList.toggle("scrolls", isCut());
}
const resizes = new ResizeObserver((entries) => entries.forEach(({ target }) => markIfCut(target)));
boxes.forEach((box) => resizes.observe(box));
// Until its own font arrives, an equation is drawn in another, which can stick out of the box.
document.fonts.addEventListener("loadingdone", () => boxes.forEach(markIfCut));

// On a phone a tap shows a picture at its full size, in place.
for (const image of article.querySelectorAll("img")) {
  const frame = document.createElement("span");
  frame.className = "picture";
  image.replaceWith(frame);
  frame.append(image);
  frame.addEventListener("click", (event) => {
    if (!phone.matches) return;
    event.preventDefault();
    const share = (event.clientX - frame.getBoundingClientRect().left) / frame.clientWidth;
    frame.classList.toggle("enlarged");
    frame.scrollLeft = share * frame.scrollWidth - frame.clientWidth / 2;
  });
}

// Formulas and figures take their room after the browser has jumped to a link's target. So hold
// the target in place until the reader moves. After Back or a reload, the browser knows better.
const target = document.getElementById(decodeURIComponent(location.hash.slice(1)));
if (target && performance.getEntriesByType("navigation")[0].type === "navigate") {
  const holder = new ResizeObserver(() => target.scrollIntoView());
  holder.observe(article);
  for (const move of ["wheel", "pointerdown", "keydown", "hashchange"]) {
    addEventListener(move, () => holder.disconnect(), { once: true, passive: true });
  }
}

// A link to a name on the API's contents page leads on to that name's own page.
if (document.getElementById("api-reference") && location.hash && !target) {
  const links = [...article.querySelectorAll("a[href^='api/']")];
  const owner = links.find((link) => `${location.hash}.`.startsWith(`${link.hash}.`));
  if (owner) location.replace(owner.pathname + location.hash);
}

// Paper is white, whatever the theme.
const root = document.documentElement;
let themeOnScreen;
function setPrinting(printing) {
  themeOnScreen ??= root.dataset.theme;
  root.dataset.theme = printing ? "light" : themeOnScreen;
  if (!printing) themeOnScreen = undefined;
}
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
matchMedia("print").addEventListener("change", (media) => setPrinting(media.matches));

// The contents drawer would stay over the section that it has just opened.
const drawer = document.getElementById("pst-secondary-sidebar-modal");
drawer?.addEventListener("click", (event) => event.target.closest("a") && drawer.close());

// Sphinx's search. First come the chapters with the query in their title and the sections that set
// it in italics, then other headings, then mentions. Each kind is in the book's order, since the
// earliest defines a term.
if (typeof Search !== "undefined") {
  const { _performSearch: findPages, htmlToText } = Search;
  const stemmer = new Stemmer();
  const stems = (text) => ` ${splitQuery(text.toLowerCase()).map(stemmer.stemWord).join(" ")} `;

  Search._performSearch = (query, ...terms) => {
    const { alltitles, indexentries, docnames, filenames, titles } = Search._index;
    const isChapter = (name) => name.startsWith("notebooks/");
    const number = (name) => Number(titles[docnames.indexOf(name)].match(/\d+/));
    const wanted = stems(query);
    const italics = Object.keys(indexentries).filter((term) => stems(term) === wanted);
    const defining = italics.flatMap((term) => indexentries[term]);

    const sections = [];
    for (const [title, places] of Object.entries(alltitles)) {
      for (const [page, id] of places.filter(([page]) => isChapter(docnames[page]))) {
        const defines = defining.some((place) => place[0] === page && place[1] === (id ?? ""));
        if (!defines && !stems(title).includes(wanted)) continue;
        const label = id ? `${titles[page]} > ${title}` : title;
        const score = (!id ? 100.5 : defines ? 100 : 0) - number(docnames[page]);
        sections.push([docnames[page], label, id ? `#${id}` : "", null, score, filenames[page]]);
      }
    }
    const isNew = (hit) => !sections.some((own) => own[0] === hit[0] && own[2] === hit[2]);
    // Sphinx finds the italics too, by any part of a word.
    const others = findPages(query, ...terms).filter((hit) => !(isChapter(hit[0]) && hit[2]));
    // It gives 15 points to a word in a heading, and 16 or more to a name in the API.
    for (const hit of others) if (isChapter(hit[0])) hit[4] = 16 - number(hit[0]) / 100;
    const byScore = (a, b) => a[4] - b[4];
    // The list is shown from its end.
    return [...others.filter(isNew).sort(byScore), ...sections.sort(byScore)];
  };

  Search.htmlToText = (html, anchor) => {
    const page = new DOMParser().parseFromString(html, "text/html");
    const skipped = ".math, details, .cell_input, .bd-header-article, .onlyprint, .bd-sidebar-secondary";
    page.querySelectorAll(skipped).forEach((node) => node.replaceWith(" … "));
    return htmlToText(page.documentElement.outerHTML, anchor);
  };
}
