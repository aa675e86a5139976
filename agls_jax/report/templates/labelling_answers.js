// The list, the answers as the browser keeps them, and the CSV that they make.
"use strict";

const element = (id) => document.getElementById(id);
const list = JSON.parse(element("list").textContent);
const cell = (row, column) => list.rows[row][list.header.indexOf(column)];
const storageKey = `agls_jax labels ${list.id}`;

// `labels` has "" for no answer. `added` are the classes that were typed, in order.
let answers = { labels: list.rows.map(() => ""), added: [], saved: true };

function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    element("forgetful").hidden = false;
  }
}

function recall() {
  withStorage((storage) => (answers = JSON.parse(storage.getItem(storageKey)) ?? answers));
}

function remember() {
  withStorage((storage) => storage.setItem(storageKey, JSON.stringify(answers)));
}

function setLabel(row, label) {
  const { labels, added } = answers;
  labels[row] = label;
  // A mistyped class goes once it is corrected, unless that would change another class's key.
  while (added.length && !labels.includes(added.at(-1))) added.pop();
  if (label && label !== list.noClass && !classes().includes(label)) added.push(label);
  answers.saved = false;
  remember();
}

const unanswered = () => answers.labels.filter((label) => !label).length;

// These follow `write_csv` in files/writing.py, byte for byte.
const FORMULA = /^'*[=+\-@\t\r]/;
const SIGNED_NUMBER = /^[+-](inf|(\p{Nd}+\.?\p{Nd}*|\.\p{Nd}+)([eE][+-]?\p{Nd}+)?)$/u;
const guarded = (text) => (FORMULA.test(text) && !SIGNED_NUMBER.test(text) ? `'${text}` : text);
const quoted = (text) => (/[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);

function csv() {
  const column = list.header.indexOf("label");
  const filled = list.rows.map((cells, row) =>
    cells.map((text, index) => (index === column ? answers.labels[row] : text)),
  );
  return [list.header, ...filled].map((cells) => `${cells.map(guarded).map(quoted)}\r\n`).join("");
}

function download() {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([csv()], { type: "text/csv;charset=utf-8" }));
  link.download = list.csvName;
  link.click();
  answers.saved = true;
  remember();
}
