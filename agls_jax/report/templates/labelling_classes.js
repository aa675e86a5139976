// The classes to choose from: their keys, and those that match what is typed.

const DIGITS = [..."1234567890"];

const classes = () => [...new Set([...list.classes, ...answers.added])];
const folded = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
const typedName = () => element("typed").value.normalize("NFC").trim();

// Maps classes to digits. A class that is a digit has that one.
function shortcuts() {
  const names = classes();
  const digitsSpell = names.length > DIGITS.length && names.some((name) => /^\d/.test(name));
  if (digitsSpell) return new Map();
  const free = DIGITS.filter((digit) => !names.includes(digit));
  return new Map(names.map((name) => [name, DIGITS.includes(name) ? name : free.shift()]));
}

// The classes that hold the typed text, best first, and then that text itself if it may be added.
function matches() {
  const typed = typedName();
  if (!typed) return classes();
  const wanted = folded(typed);
  const tests = [
    (name) => name === typed,
    (name) => folded(name) === wanted,
    (name) => folded(name).startsWith(wanted),
    (name) => folded(name).includes(wanted),
  ];
  const found = tests.flatMap((test) => classes().filter(test));
  return [...new Set(list.check ? found : [...found, typed])];
}

const suggestion = (row) => (list.check ? "" : cell(row, "suggested"));
