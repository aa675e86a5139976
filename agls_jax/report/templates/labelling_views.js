// Draws the page: one image with its choices, or all images by answer. Text is only ever text.

// `highlighted` is the match that Enter takes.
const view = { row: 0, overview: false, highlighted: 0 };

const source = (row) => `data:image/jpeg;base64,${list.pictures[row]}`;
const spoken = (label) => (label === list.noClass ? "None of these" : label || "No answer yet");
const images = (count) => `${count.toLocaleString("en")} image${count === 1 ? "" : "s"}`;

function make(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function say(text, tone = "") {
  Object.assign(element("status"), { textContent: text, className: tone });
}

function draw() {
  const total = list.rows.length;
  const done = total - unanswered();
  Object.assign(element("progress"), { max: total, value: done });
  element("answered").textContent = `${done} of ${total} answered${answers.saved ? "" : ", not saved"}`;
  element("toggle-text").textContent = view.overview ? "One by one" : "Overview";
  element("single").hidden = view.overview;
  element("overview").hidden = !view.overview;
  if (view.overview) drawOverview();
  else drawImage();
}

function drawImage() {
  const { row } = view;
  const label = answers.labels[row];
  element("picture").hidden = !list.pictures[row];
  element("no-picture").hidden = Boolean(list.pictures[row]);
  if (list.pictures[row]) element("picture").src = source(row);
  element("place").textContent = `${row + 1} of ${list.rows.length}${label && `: ${spoken(label)}`}`;
  element("path").textContent = cell(row, "path");
  element("accept").hidden = !suggestion(row);
  element("suggested").textContent = suggestion(row);
  element("none").setAttribute("aria-pressed", label === list.noClass);
  element("back").disabled = row === 0;
  element("clear").disabled = !label;
  element("skip-text").textContent = label ? "Next" : "Skip";
  drawChoices();
}

function drawChoices() {
  const known = new Set(classes());
  const keys = shortcuts();
  const typing = Boolean(typedName());
  const buttons = matches().map((name, index) => {
    const highlighted = typing && index === view.highlighted;
    const key = typing ? highlighted && "Enter" : keys.get(name);
    const button = make(
      "button",
      { value: name, className: highlighted ? "highlighted" : "", onclick: once(() => answer(name)) },
      ...(key ? [make("kbd", {}, key)] : []),
      make("span", {}, known.has(name) ? name : `New class: ${name}`),
    );
    button.setAttribute("aria-pressed", name === answers.labels[view.row]);
    return button;
  });
  const hint = typing ? "No class has that in its name." : "Type a name for this image's class, and press Enter.";
  element("choices").replaceChildren(...(buttons.length ? buttons : [make("p", { className: "note" }, hint)]));
  if (typing) buttons[view.highlighted]?.scrollIntoView({ block: "nearest" });
  const purpose = list.check ? "find a class" : known.size ? "find or add a class" : "add a class";
  element("typed").placeholder = `Type to ${purpose}`;
}

const tiles = [];

function tile(row) {
  const path = cell(row, "path");
  return (tiles[row] ??= make(
    "button",
    { title: path, onclick: () => show(row) },
    list.pictures[row] ? make("img", { loading: "lazy", alt: path, src: source(row) }) : path,
  ));
}

function drawOverview() {
  const groups = new Map(["", ...classes(), list.noClass].map((label) => [label, []]));
  answers.labels.forEach((label, row) => groups.set(label, groups.get(label) ?? []).get(label).push(row));
  const sections = [...groups]
    .filter(([, rows]) => rows.length)
    .map(([label, rows]) => {
      const grid = make("div", { className: "tiles" });
      rows.forEach((row) => grid.append(tile(row)));
      const size = make("span", { className: "note" }, images(rows.length));
      return make("section", {}, make("h2", {}, make("bdi", {}, spoken(label)), " ", size), grid);
    });
  element("overview").replaceChildren(...sections);
}

// Enlarged without limit, a small image is harder to make out.
element("picture").onload = ({ target }) => {
  const side = Math.max(384, 3 * target.naturalWidth, 3 * target.naturalHeight);
  target.style.maxWidth = target.style.maxHeight = `${side}px`;
};
