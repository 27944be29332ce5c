// The form beside a report. It works without this file too, by leaving the page to save.
import { all } from "./keys.js";
import { alertFor, remember, send } from "./send.js";

const form = () => document.querySelector(".decision");
const choices = () => all(".decision input[data-key]");
const ticked = () => all(".decision :checked").map((input) => input.value);
// What the ticks answer. They are not brought back for another sentence, or over a new decision.
const question = () => `${form().about.value} ${form().replaces.value}`;
let isUntouched = true;

function showVerdict() {
  isUntouched = false;
  const confirms = choices().every((box) => box.checked === box.hasAttribute("data-models"));
  const verdict = document.getElementById("verdict");
  if (verdict) verdict.textContent = confirms ? "Confirm" : "Save correction";
  choices()[0].setCustomValidity(choices().some((box) => box.checked) ? "" : "Choose a section.");
  remember({ question: question(), ticked: ticked() });
}

function start() {
  document.querySelector(".prose [aria-current]")?.scrollIntoView({ block: "nearest" });
  // On a narrow screen the form stands above the report, and it comes first.
  if (getComputedStyle(form()).position !== "sticky") {
    (document.querySelector(".prose [aria-current], [role=alert][tabindex]") ? form() : document.body).scrollIntoView();
  }
  document.querySelector(".sections :checked")?.scrollIntoView({ block: "nearest" });
  form().querySelector("[autofocus]")?.focus({ preventScroll: true });
}

// The first key replaces the ticks, and later ones add or remove one.
document.addEventListener("shortcut", (event) => {
  const box = event.target;
  if (!choices().includes(box)) return;
  event.preventDefault();
  if (isUntouched) choices().forEach((each) => (each.checked = false));
  box.checked = box.type === "radio" || !box.checked;
  box.scrollIntoView({ block: "nearest" });
  showVerdict();
  document.getElementById("save").focus({ preventScroll: true });
});

document.addEventListener("change", ({ target }) => target.form === form() && showVerdict());

document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.defaultPrevented) return;
  // A key that is held down must not confirm sentences that no one has read.
  if (event.repeat) event.preventDefault();
  else if (event.target === document.body && form().querySelector("#save[autofocus]")) form().requestSubmit();
});

document.addEventListener("submit", async (event) => {
  if (event.target !== form()) return;
  event.preventDefault();
  if (form().hasAttribute("aria-busy")) return;
  form().setAttribute("aria-busy", "true");
  const notices = document.getElementById("notices");
  notices.replaceChildren(Object.assign(document.createElement("p"), { className: "news", textContent: "Saving…" }));
  const { address, page } = await send(form());
  if (address) {
    location.assign(address);
  } else if (page?.querySelector(".decision")) {
    document.querySelector("main").replaceWith(page.querySelector("main"));
    isUntouched = false;
    remember({ question: question(), ticked: ticked() });
    start();
  } else {
    notices.replaceChildren(alertFor("Not saved.", page));
    form().removeAttribute("aria-busy");
  }
});

if (history.state?.question === question() && choices().length) {
  all(".decision fieldset input").forEach((box) => (box.checked = history.state.ticked.includes(box.value)));
  showVerdict();
}
start();
