// Forms are sent in the background, so that a refusal leaves everything that was typed in place.

import { refreshSoon } from "./live.js";

// The daemon's messages put names and commands in backticks.
const prose = (text) =>
  text.split(/`([^`]+)`/).map((part, at) => at % 2 ? Object.assign(document.createElement("code"), { textContent: part }) : part);

// The server leaves out entries in which nothing is typed, and so does not count them.
function controlAt(form, field, entry) {
  const isFilled = (each) => [...each.querySelectorAll(".field > *")].some((control) => control.value?.trim());
  const named = [...form.elements].filter((each) => each.name === field);
  return entry === undefined ? named[0] : named.filter((each) => isFilled(each.closest(".entry")))[entry];
}

export function showFailure(form, { message, hint, field, entry }) {
  const banner = Object.assign(document.createElement("p"), { className: "banner bad failure", role: "alert" });
  const advice = Object.assign(document.createElement("span"), { className: "hint" });
  advice.append(...prose(hint));
  banner.append(...prose(message), advice);
  const bar = form.querySelector(".bar") ?? (form.matches(".bar") ? form : null);
  const control = field && controlAt(form, field, entry);
  if (control) {
    banner.id = "failure";
    control.setAttribute("aria-invalid", "true");
    control.setAttribute("aria-describedby", banner.id);
    (control.closest(".field") ?? control.closest(".entry").querySelector(".field")).after(banner);
    control.focus();
  } else if (bar) bar.append(banner);
  else if (form.matches(".panel")) form.firstElementChild.after(banner);
  else document.querySelector("main").prepend(banner);
  banner.scrollIntoView({ block: "nearest" });
}

export async function post(address, fields) {
  const body = new URLSearchParams(fields);
  try {
    const headers = { accept: "application/json" };
    const response = await fetch(address, { method: "POST", body, headers });
    return await response.json();
  } catch {
    return { error: { message: "The console did not answer.", hint: "Is `turnback ui` still running?" } };
  }
}

addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  if (form.method !== "post") return;
  if (form.ariaBusy) return event.preventDefault();
  const label = button?.textContent;
  form.ariaBusy = "true";
  if (button?.dataset.while) button.textContent = button.dataset.while;
  if ("navigates" in form.dataset) return;
  event.preventDefault();
  for (const old of document.querySelectorAll(".failure")) old.remove();
  for (const control of form.querySelectorAll("[aria-invalid]")) control.removeAttribute("aria-invalid");
  const answer = await post(form.getAttribute("action"), new FormData(form, button));
  if (answer.location) {
    delete form.dataset.unsaved;
    return location.assign(answer.location);
  }
  form.ariaBusy = null;
  if (button) button.textContent = label;
  showFailure(form, answer.error);
  refreshSoon();
});

const contents = (form) => new URLSearchParams(new FormData(form)).toString();
const draft = document.querySelector("[data-draft]");
const saved = draft && contents(draft);
const noteDraft = () => draft?.toggleAttribute("data-unsaved", contents(draft) !== saved);

addEventListener("input", ({ target }) => {
  if (target.matches("[data-selects-all]")) {
    for (const box of target.form.querySelectorAll("[type=checkbox]")) box.checked = target.checked;
  }
  noteDraft();
});

addEventListener("beforeunload", (event) => {
  if (draft?.hasAttribute("data-unsaved")) event.preventDefault();
});

addEventListener("click", async ({ target }) => {
  const entries = target.closest("[data-entries]");
  if (target.matches("[data-add]")) {
    const template = entries.querySelector("template");
    template.before(template.content.cloneNode(true));
    template.previousElementSibling.querySelector(".field > *").focus();
    noteDraft();
  } else if (target.matches("[data-remove]")) {
    target.closest(".entry").remove();
    entries.querySelector("[data-add]").focus();
    noteDraft();
  } else if (target.matches("[data-copy]")) {
    const label = (target.dataset.label ??= target.textContent);
    await navigator.clipboard.writeText(target.dataset.copy);
    target.textContent = "Copied";
    setTimeout(() => { target.textContent = label; }, 1500);
  }
});
