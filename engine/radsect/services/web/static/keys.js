// Shortcuts that every page has. An element's data-key names the key that works it.

export const all = (selector) => [...document.querySelectorAll(selector)];

function step(by) {
  const rows = all("[data-step]");
  rows[rows.indexOf(document.activeElement) + by]?.focus();
  const sentences = all(".prose a[id][href^='/']");
  sentences[sentences.findIndex((link) => link.hasAttribute("aria-current")) + by]?.click();
}

function work(target) {
  // A page can give a key more to do than a click does.
  if (!target.dispatchEvent(new Event("shortcut", { bubbles: true, cancelable: true }))) return;
  target.focus();
  target.click();
}

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") return event.target.blur();
  const control = event.ctrlKey || event.metaKey;
  const typing = event.target.matches("textarea, select, input:not([type=checkbox], [type=radio])");
  if (event.altKey || (typing && !control)) return;
  const key = control ? `Control+${event.key}` : event.key.toLowerCase();
  const target = all("[data-key]").find((element) => element.dataset.key === key);
  if (key === "j" || key === "k") step(key === "j" ? 1 : -1);
  else if (target) work(target);
  else return;
  event.preventDefault();
});

// Pointing at a sentence, or tabbing to it, lights it up in the other pane too.
for (const type of ["mouseover", "focusin"]) {
  document.addEventListener(type, (event) => {
    all(".twin").forEach((element) => element.classList.remove("twin"));
    const id = event.target.closest("[data-sentence]")?.dataset.sentence;
    if (id) all(`[data-sentence="${id}"]`).forEach((element) => element.classList.add("twin"));
  });
}

// A browser may bring a page back as it was left, when the queue and the decisions have moved on.
addEventListener("pageshow", (event) => event.persisted && location.reload());
