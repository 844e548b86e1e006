// The parts of a screen. Strings only ever enter the page as text nodes, never as markup.

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

function fill(wording, values) {
  return wording.replace(/\{(\w+)\}/g, (whole, name) => values[name] ?? whole);
}

// The browser's own segmenter also finds the words of languages written without spaces.
function countWords(text) {
  const segments = new Intl.Segmenter(undefined, { granularity: "word" }).segment(text);
  return [...segments].filter((segment) => segment.isWordLike).length;
}

const heading = (text) => element("h1", {}, text);
const paragraph = (text, className = "prose") => element("p", { className, dir: "auto" }, text);
const question = (text) => element("p", { id: "question", dir: "auto" }, text);
const buttons = (...children) => element("div", { className: "buttons" }, ...children);
const button = (text, onclick, className = "") =>
  element("button", { type: "button", onclick, className }, text);
const notice = (text, ...choices) => element("div", {}, paragraph(text, "lead"), buttons(...choices));

function conceptCard({ name, definition }) {
  return element(
    "div",
    { className: "concept", dir: "auto" },
    element("strong", {}, name),
    definition && element("span", {}, definition),
  );
}

// Each attribute's images, or null if any fails. Screens show these very elements, so nothing is
// fetched again while people rate.
function loadPictures({ attributes = [], wording }) {
  const load = (src) =>
    new Promise((resolve, onerror) => {
      const alt = wording.picture_description;
      element("img", { src, alt, onerror, onload: ({ target }) => resolve(target) });
    });
  const entry = async ({ name, pictures = [] }) => [name, await Promise.all(pictures.map(load))];
  return Promise.all(attributes.map(entry)).then((entries) => new Map(entries), () => null);
}

function conceptBoard(concepts, highlighted) {
  const chip = (concept) =>
    element("li", { className: highlighted.includes(concept) ? "highlighted" : "" }, concept.name);
  return element("ul", { className: "board" }, ...concepts.map(chip));
}

function choice(value, key, ...children) {
  const input = element("input", { type: "radio", name: "answer", value });
  input.dataset.key = key;
  return element("label", { className: "choice" }, input, ...children);
}

// Two or three labels stand below the points; more stand on them.
function ninePoints(labels, notApplicable) {
  const worded = labels.length > 3;
  const points = POINTS.map((point, index) => {
    const label = labels[(index * (labels.length - 1)) / 8];
    const words = label && element("span", { className: worded ? "" : "unseen" }, label);
    return choice(point, point, element("b", {}, point), words);
  });
  const ends = labels.map((label) => element("span", {}, label));
  const group = element(
    "div",
    { className: "scale", role: "radiogroup" },
    element("div", { className: worded ? "points worded" : "points" }, ...points),
    !worded && element("div", { className: "ends", ariaHidden: "true" }, ...ends),
    notApplicable && choice(NOT_APPLICABLE, "0", notApplicable),
  );
  group.setAttribute("aria-labelledby", "question");
  return group;
}
