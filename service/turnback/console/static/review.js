// The review: a hunk is kept at once, and those to take back travel in the page's address until they are planned.

import { listParam, withParam } from "./addresses.js";
import { post, showFailure } from "./forms.js";

const page = document.getElementById("review");
const taken = new Set(listParam("take"));
let kept = 0;

const cards = () => [...page.querySelectorAll("[data-hunk]")];
const count = (hunks) => `${hunks.toLocaleString("en")} ${hunks === 1 ? "hunk" : "hunks"}`;

function show() {
  const [apply, more] = [document.getElementById("apply"), document.getElementById("more")];
  if (!apply) return;
  const [total, ids] = [Number(page.dataset.total), [...taken].join(",")];
  for (const card of cards()) card.querySelector("[data-take]").ariaPressed = taken.has(card.id);
  page.querySelector("progress").value = kept + taken.size;
  document.getElementById("progress").textContent = `${kept + taken.size} of ${count(total)}: ${kept} kept, ${taken.size} to take back`;
  [apply.hidden, apply.textContent] = [!taken.size, `Take back ${count(taken.size)}…`];
  for (const link of page.querySelectorAll("[data-carries], .aside a.button")) {
    link.setAttribute("href", withParam(link.getAttribute("href"), "take", ids));
  }
  // What is kept leaves the list, so the next page begins that much sooner.
  more?.setAttribute("href", withParam(more.getAttribute("href"), "cursor", Number(page.dataset.start) + cards().length));
  history.replaceState(null, "", withParam(location.pathname + location.search, "take", ids));
}

function moveOn(from) {
  const next = cards().find((card) => !taken.has(card.id) && from.compareDocumentPosition(card) & Node.DOCUMENT_POSITION_FOLLOWING);
  (next?.querySelector("button") ?? page.querySelector(".bar a:not([hidden])"))?.focus();
  next?.scrollIntoView({ block: "nearest" });
}

async function keep(chosen) {
  const ids = chosen.map((card) => card.id);
  page.ariaBusy = "true";
  const answer = await post("/review/keep", { ids: ids.join(","), since: page.dataset.since });
  page.ariaBusy = null;
  if (answer.error) {
    return showFailure(page, answer.error.kind === "stale" ? { message: "That hunk has changed meanwhile, so it was not kept.", hint: "Reload the page to see it." } : answer.error);
  }
  kept += ids.length;
  for (const id of ids) taken.delete(id);
  show();
  moveOn(chosen.at(-1));
  for (const card of chosen) card.remove();
  if (cards().length) show();
  else location.reload();
}

page?.addEventListener("click", ({ target }) => {
  const card = target.closest("[data-hunk]");
  if (!target.matches("[data-keep], [data-take]") || page.ariaBusy) return;
  for (const old of page.querySelectorAll(".failure")) old.remove();
  const isWholeFile = (target.dataset.keep ?? target.dataset.take) === "file" || card.matches("[data-folded]:not(:has([open]))");
  const chosen = isWholeFile ? cards().filter((each) => each.dataset.path === card.dataset.path) : [card];
  if (target.matches("[data-keep]")) return keep(chosen);
  const isTaking = target.dataset.take === "file" || !taken.has(card.id);
  for (const { id } of chosen) taken[isTaking ? "add" : "delete"](id);
  show();
  if (isTaking) moveOn(chosen.at(-1));
});

if (page) show();
