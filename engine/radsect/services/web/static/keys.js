// Shortcuts only. Every page works without this file.
"use strict";

const all = (selector) => [...document.querySelectorAll(selector)];
const boxes = all(".decision [type=checkbox]");
const save = document.querySelector(".decision button");
let untouched = true;

function showVerdict() {
  untouched = false;
  const changed = boxes.some((box) => box.checked !== box.defaultChecked);
  document.getElementById("verdict").textContent = changed ? "Save correction" : "Confirm";
  boxes[0].setCustomValidity(boxes.some((box) => box.checked) ? "" : "Choose a section.");
}

// The first digit replaces the model's choice, and later ones add or remove.
function choose(box) {
  if (untouched) boxes.forEach((each) => (each.checked = false));
  box.checked = !box.checked;
  showVerdict();
  save.focus();
}

function step(by) {
  const rows = all("[data-step]");
  rows[rows.indexOf(document.activeElement) + by]?.focus();
  const sentences = all(".prose a[href^='/']");
  sentences[sentences.findIndex((link) => link.hasAttribute("aria-current")) + by]?.click();
}

document.addEventListener("keydown", (event) => {
  // A key that is held down must not confirm sentences that no one has read.
  if (event.repeat && event.key === "Enter" && save) return event.preventDefault();
  const control = event.ctrlKey || event.metaKey;
  const typing = event.target.matches("textarea, input:not([type=checkbox])");
  if (event.altKey || (typing && !control)) return;
  const key = control ? `Control+${event.key}` : event.key.toLowerCase();
  const target = all("[data-key]").find((element) => element.dataset.key === key);
  if (key === "j" || key === "k") step(key === "j" ? 1 : -1);
  else if (boxes.includes(target)) choose(target);
  else if (target) target.click();
  else if (key === "enter" && save && event.target === document.body) save.click();
  else return;
  event.preventDefault();
});

boxes.forEach((box) => box.addEventListener("change", showVerdict));

// Pointing at a sentence, or tabbing to it, lights it up in the other pane too.
for (const type of ["mouseover", "focusin"]) {
  document.addEventListener(type, (event) => {
    all(".twin").forEach((element) => element.classList.remove("twin"));
    const id = event.target.closest("[data-sentence]")?.dataset.sentence;
    if (id) all(`[data-sentence="${id}"]`).forEach((element) => element.classList.add("twin"));
  });
}

document.querySelector(".prose [aria-current]")?.scrollIntoView({ block: "nearest" });
