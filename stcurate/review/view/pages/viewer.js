// Keys and decisions. The server renders every page; this script fetches one and puts it in place.
"use strict";

const CHOICES = { a: "accept", c: "correct", d: "drop", k: "keep", x: "clear" };
const ARROWS = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] };
const STATUS_MILLISECONDS = 4000;
const UNDO_KEY = `undo ${new URLSearchParams(location.search).get("token")}`; // one stack for each tab

const find = (selector) => document.querySelector(selector);
const findAll = (selector) => [...document.querySelectorAll(selector)];

let busy = false;
let typedAhead = []; // keys that were pressed while the server was answering
let statusTimer;

function say(message, failed = false) {
  const status = find("#status");
  status.textContent = message;
  status.className = failed ? "failed" : "";
  clearTimeout(statusTimer);
  if (message && !failed) statusTimer = setTimeout(() => say(""), STATUS_MILLISECONDS);
}

// Run one exchange with the server at a time, and then the keys that were pressed meanwhile.
async function exclusively(job) {
  if (busy) return;
  busy = true;
  try {
    await job();
  } catch (error) {
    typedAhead = []; // they were meant for a page that did not come
    say(error.message, true);
    find(".editor input")?.focus();
  }
  busy = false;
  while (typedAhead.length && !busy) replay(typedAhead.shift());
}

async function request(address, options) {
  try {
    return await fetch(address, options);
  } catch {
    throw new Error(`The viewer has stopped${options ? ", so this may not be saved" : ""}. Start it again.`);
  }
}

async function show(address, focusedId) {
  const text = await (await request(address)).text();
  const screen = new DOMParser().parseFromString(text, "text/html").querySelector("#screen");
  if (!screen) throw new Error(text);
  const moved = new URL(address, location).href !== location.href;
  find("#screen").replaceWith(screen);
  history.replaceState(null, "", address);
  if (moved) scrollTo(0, 0);
  const tile = findAll(".tile").find((element) => focusedId && element.dataset.id === focusedId);
  if (tile) tile.querySelector("a").focus();
  else find("main").focus({ preventScroll: true });
}

// The server answers only once the edits file is on disk.
async function post(body) {
  const response = await request(location.href, { method: "POST", body: JSON.stringify(body) });
  if (response.ok) return response.json();
  const message = await response.text();
  if (response.status === 409) await show(location.href, target()?.dataset.id);
  throw new Error(message);
}

// The sample that a key acts on: the one that the page is about, or the one in focus.
function target() {
  return find("article[data-id]") ?? document.activeElement.closest(".tile[data-id]");
}

function undoStack() {
  return JSON.parse(sessionStorage.getItem(UNDO_KEY) ?? "[]");
}

function decide(choice, elements, { text = "", wholePage = false } = {}) {
  if (!elements.length) return say("Every sample on this page is decided.");
  const [first] = elements;
  const samples = Object.fromEntries(elements.map(({ dataset }) => [dataset.id, dataset.state]));
  exclusively(async () => {
    const saved = await post({ type: "decide", choice, samples, text });
    const step = { number: saved.number, address: location.href, id: first.dataset.id, summary: saved.summary };
    sessionStorage.setItem(UNDO_KEY, JSON.stringify([...undoStack(), step]));
    if (choice === "clear") await show(location.href, first.dataset.id);
    else if (wholePage || first.matches("article")) await show(saved.next);
    else await show(location.href, (first.nextElementSibling ?? first).dataset.id);
    say(`Saved: ${saved.summary}`);
  });
}

function undo() {
  const stack = undoStack();
  const step = stack.pop();
  if (!step) return say("Nothing to undo in this tab. X clears an earlier decision.");
  exclusively(async () => {
    sessionStorage.setItem(UNDO_KEY, JSON.stringify(stack));
    await post({ type: "undo", number: step.number });
    await show(step.address, step.id);
    say(`Undone: ${step.summary}`);
  });
}

function choose(choice, wholePage) {
  if (wholePage) return decide(choice, findAll('.tile[data-action=""]'), { wholePage });
  const element = target();
  if (!element) return say("Pick a sample with the arrow keys first.");
  if (choice === "correct") openEditor(element);
  else decide(choice, [element]);
}

function openEditor(element) {
  find(".editor")?.remove();
  element.firstElementChild.after(find("#editor").content.cloneNode(true));
  const input = find(".editor input");
  input.value = element.dataset.draft;
  input.focus();
  input.select();
}

function closeEditor() {
  const editor = find(".editor");
  (editor.closest(".tile")?.querySelector("a") ?? find("main")).focus({ preventScroll: true });
  editor.remove();
}

function follow(selector) {
  const link = find(selector);
  if (link) exclusively(() => show(link.href));
}

function moveFocus([across, down]) {
  const links = findAll(".tile > a");
  const at = links.indexOf(document.activeElement);
  if (!links.length) return;
  const columns = getComputedStyle(find(".sheet")).gridTemplateColumns.split(" ").length;
  links[at < 0 ? 0 : at + across + down * columns]?.focus();
}

// Return what a key does on this page, if anything.
function commandFor({ key, code, shiftKey }) {
  // With a layout or an input method that is not Latin, a key counts by its place on the keyboard.
  const isLatin = /^[\x20-\x7e]$/.test(key);
  const name = (!isLatin && /^Key[A-Z]$/.test(code) ? code.slice(3) : key).toLowerCase();
  const onOneSample = find("article");
  if (find("[data-undo]")) {
    const wholePage = shiftKey && !onOneSample && "adk".includes(name);
    if (name in CHOICES) return () => choose(CHOICES[name], wholePage);
    if (name === "u") return undo;
    if (name === "r") return () => follow("#start");
  }
  if (name === "n" || (onOneSample && name === "arrowright")) return () => follow("[rel=next]");
  if (name === "p" || (onOneSample && name === "arrowleft")) return () => follow("[rel=prev]");
  if (name === "escape") return () => (find(".editor") ? closeEditor() : follow("[rel=up]"));
  if (name === "/") return () => find("#search").select();
  if (name in ARROWS && !onOneSample) return () => moveFocus(ARROWS[name]);
}

// A key that was typed ahead may belong to a correction that has only now opened.
function replay(event) {
  const input = find(".editor input");
  if (!input || event.key === "Escape") commandFor(event)?.();
  else if (event.key === "Enter") input.form.requestSubmit();
  else if (event.key === "Backspace") document.execCommand("delete");
  else if ([...event.key].length === 1) document.execCommand("insertText", false, event.key);
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.matches("input, select")) {
    if (event.key !== "Escape") return;
    if (event.target.closest(".editor")) closeEditor();
    else find("main").focus({ preventScroll: true });
  } else if (event.repeat && !(event.key.toLowerCase() in ARROWS)) {
    // A key that is held down must not decide samples that nobody has seen.
  } else if (busy) {
    event.preventDefault();
    if (!event.repeat) typedAhead.push(event);
  } else {
    const command = commandFor(event);
    if (command) event.preventDefault();
    command?.();
  }
});

document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-choice], [data-undo]");
  if (button?.dataset.choice) choose(button.dataset.choice, "page" in button.dataset);
  else if (button) undo();
});

document.addEventListener("submit", (event) => {
  if (!event.target.matches(".editor")) return;
  event.preventDefault();
  const input = event.target.querySelector("input");
  input.blur();
  decide("correct", [event.target.closest("[data-id]")], { text: input.value });
});

// A menu applies at once, so that the counts in the others are always true.
document.addEventListener("change", ({ target: control }) => {
  if (!control.matches("#set, #reason, #pattern")) return;
  exclusively(async () => {
    await show(`/?${new URLSearchParams(new FormData(control.form))}`);
    document.getElementById(control.id)?.focus();
  });
});
