// Each conversion is a step in the tab's history, so Back returns to the text before it.
import "./keys.js";
import { alertFor, remember, send } from "./send.js";

const box = document.getElementById("report");
const results = document.getElementById("results");
let replacesText = false;
// Counts what the box has been asked to show, so that a late answer is dropped.
let turn = 0;
// The step of the history that the results belong to.
let shown = null;

async function convert(isSample) {
  const own = ++turn;
  results.setAttribute("aria-busy", "true");
  const { page } = await send(box.form, isSample ? { sample: "yes" } : {});
  if (own !== turn) return;
  const answer = page?.getElementById("results");
  show(answer ? answer.children : [alertFor("Not converted.", page)]);
  box.value ||= page?.getElementById("report")?.value ?? "";
  shown = { text: box.value, isConverted: true, isSample };
  remember(shown);
  box.focus({ preventScroll: true });
  results.querySelector("[role=alert], .statement")?.scrollIntoView({ block: "nearest" });
}

function show(elements) {
  turn++;
  shown = null;
  results.replaceChildren(...elements);
  results.removeAttribute("aria-busy");
}

function restore() {
  const { text = "", isConverted = false, isSample } = history.state ?? {};
  box.value = text;
  replacesText = Boolean(text);
  if (shown && JSON.stringify(shown) === JSON.stringify(history.state)) return;
  show([]);
  if (isConverted) convert(isSample);
}

box.form.addEventListener("submit", (event) => {
  event.preventDefault();
  const isSample = event.submitter?.name === "sample";
  remember({ text: box.value, isConverted: true, isSample }, "pushState");
  replacesText = true;
  convert(isSample);
});

// What is pasted after a conversion is the next report, and must never join the last patient's.
for (const type of ["paste", "drop"]) {
  box.addEventListener(type, (event) => {
    if (!replacesText) return;
    event.preventDefault();
    box.value = (event.clipboardData ?? event.dataTransfer).getData("text") || box.value;
    replacesText = false;
    remember({ text: box.value }, "pushState");
    show([]);
  });
}

box.addEventListener("input", () => {
  remember({ text: box.value }, history.state?.isConverted ? "pushState" : "replaceState");
});

results.addEventListener("click", async ({ target }) => {
  const fhir = document.getElementById("fhir");
  if (target.id === "download") {
    const href = URL.createObjectURL(new Blob([fhir.textContent], { type: "application/fhir+json" }));
    Object.assign(document.createElement("a"), { href, download: "radsect-fhir.json" }).click();
  } else if (target.id === "copy") {
    try {
      await navigator.clipboard.writeText(fhir.textContent);
      document.getElementById("copied").textContent = "Copied";
    } catch {
      // Without HTTPS or permission there is no clipboard, so it is left selected.
      fhir.closest("details").open = true;
      getSelection().selectAllChildren(fhir);
    }
  }
});

// A link within the page makes a step in the history, which starts with nothing.
addEventListener("popstate", () => {
  if (history.state || !location.hash) restore();
  else remember({ ...shown, text: box.value });
});
if (history.state) restore();
