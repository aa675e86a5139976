// What clicks and keys do.

// The second click of a double click would answer an image that nobody has seen.
const once = (action) => (event) => event.detail === 2 || action();

function stopTyping() {
  element("typed").value = "";
  view.highlighted = 0;
  document.activeElement.blur();
}

function show(row) {
  stopTyping();
  Object.assign(view, { row, overview: false });
  draw();
}

function leftOut() {
  const left = `No answer yet for ${images(unanswered())}.`;
  return list.check ? `${left} Answer every one, or the check will be biased.` : left;
}

function showOverview() {
  stopTyping();
  view.overview = true;
  draw();
  if (unanswered()) say(`${leftOut()} Click an image to answer it.`, list.check ? "bad" : "");
  else say("All answered. Click an image to change its answer, then save the CSV.", "good");
}

function answer(label) {
  setLabel(view.row, label);
  say(`Image ${view.row + 1}: ${spoken(label)}`);
  goTo(answers.labels.indexOf("", view.row));
}

// Past the end of the list lies the overview.
const goTo = (row) => (row in list.rows ? show(row) : showOverview());

function save() {
  download();
  draw();
  const saved = `Your browser is saving ${list.csvName}, usually to Downloads. Put it in place of the blank list of that name.`;
  if (unanswered()) say(`${saved} ${leftOut()}`, list.check ? "bad" : "good");
  else say(saved, "good");
}

const actions = {
  accept: () => suggestion(view.row) && answer(suggestion(view.row)),
  none: () => answer(list.noClass),
  back: () => show(Math.max(view.row - 1, 0)),
  skip: () => goTo(view.row + 1),
  clear() {
    if (!answers.labels[view.row]) return;
    setLabel(view.row, "");
    say(`Image ${view.row + 1}: answer cleared`);
    draw();
  },
  toggle() {
    if (!view.overview) return showOverview();
    say("Pick a class by click or key.");
    show(view.row);
  },
  save,
};

function highlight(step) {
  view.highlighted = Math.max(Math.min(view.highlighted + step, matches().length - 1), 0);
  drawChoices();
}

function actionWhileTyping({ key }) {
  const match = matches()[view.highlighted];
  return {
    Enter: () => match && answer(match),
    ArrowDown: () => highlight(1),
    ArrowUp: () => highlight(-1),
    Escape: () => show(view.row),
  }[key];
}

function actionOf(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return key === "s" && !event.altKey && save;
  if (key === "Enter" && target.tagName === "BUTTON") return null;
  if (view.overview) return { Escape: actions.toggle, ArrowLeft: actions.toggle }[key];
  if (element("typed").value) return actionWhileTyping(event);
  const moves = { ArrowLeft: actions.back, ArrowRight: actions.skip, Enter: actions.accept };
  if (key in moves) return moves[key];
  // In the box, every character is part of a name.
  if (target === element("typed")) return key === "Escape" && stopTyping;
  const [name] = [...shortcuts()].find(([, digit]) => digit === key) ?? [];
  if (name !== undefined) return () => answer(name);
  return { "-": actions.none, Delete: actions.clear, Backspace: actions.clear, Escape: actions.toggle }[key];
}

document.addEventListener("keydown", (event) => {
  if (event.isComposing) return;
  const action = actionOf(event);
  if (action) {
    event.preventDefault();
    // A key that is held down must not answer image after image.
    if (!event.repeat || event.key.startsWith("Arrow")) action();
  } else if (!event.ctrlKey && !event.metaKey && /^(\S|Dead|Process)$/u.test(event.key)) {
    element("typed").focus();
  }
});

// A clicked button takes no focus, so that Enter keeps its meaning.
document.addEventListener("mousedown", (event) => event.target.closest("button") && event.preventDefault());

for (const [id, action] of Object.entries(actions)) {
  element(id).onclick = ["accept", "none", "save"].includes(id) ? once(action) : action;
}

element("typed").oninput = () => {
  view.highlighted = 0;
  drawChoices();
};

// Another tab of this page has answered.
addEventListener("storage", () => {
  recall();
  draw();
});

// A private window forgets its storage when it closes.
addEventListener("beforeunload", (event) => answers.saved || event.preventDefault());

recall();
if (unanswered() < list.rows.length) say("Your earlier answers are back.", "good");
else say("Pick a class by click or key. This browser keeps your answers; save the CSV when you are done.");
goTo(answers.labels.indexOf(""));
