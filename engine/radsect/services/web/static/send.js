// Forms are sent without leaving the page, so that no failure takes away what was entered.

// Gives the address to go on to, the page that came back, or neither.
export async function send(form, further = {}) {
  try {
    // The page's own address may hold a password, which fetch refuses.
    const response = await fetch(location.origin + form.getAttribute("action"), {
      method: "POST",
      body: new URLSearchParams([...new FormData(form), ...Object.entries(further)]),
      headers: { Accept: "text/html", "Radsect-Script": "yes" },
      redirect: "error", // A sign-on proxy's login page is no answer.
      signal: AbortSignal.timeout(120_000),
    });
    if (response.status === 204) return { address: response.headers.get("Location") };
    return { page: new DOMParser().parseFromString(await response.text(), "text/html") };
  } catch {
    return {};
  }
}

// Says what was not done, and why: the page that came back may be a refusal.
export function alertFor(what, page) {
  const cause = page?.querySelector("#refusal")?.textContent ?? "The server did not answer.";
  const alert = Object.assign(document.createElement("p"), { className: "card notice problem" });
  alert.setAttribute("role", "alert");
  alert.append(Object.assign(document.createElement("b"), { textContent: what }), ` ${cause}`);
  return alert;
}

// Keeps something with this page's place in the tab's history, for Back and Reload.
export function remember(state, how = "replaceState") {
  try {
    history[how](state, "");
  } catch {
    // Browsers limit its size and rate. The form itself still has everything.
  }
}
