// Keeps a plan's boxes, the count on its button, and its links to other forms of the plan in step.

import { listParam, withParam } from "./addresses.js";

const button = document.querySelector("#plan [data-count]");
const verb = button?.textContent.split(" ")[0];

function recount() {
  const unticked = button.form.querySelectorAll("header [name=ticked]:not(:checked, :indeterminate)");
  const count = button.dataset.count - unticked.length;
  button.textContent = count ? `${verb} ${count.toLocaleString("en")} ${count === 1 ? "file" : "files"}` : verb;
  button.disabled = !count && !("git" in button.dataset);
}

// What is unticked stays so when the plan is made anew, also for files that this page does not list.
function carryTicks() {
  const boxes = [...button.form.querySelectorAll("[name=ticked]")];
  const offered = new Set(boxes.map((box) => box.value));
  const unlisted = listParam("unticked").filter((key) => !offered.has(key.split(".")[0]));
  const unticked = [...unlisted, ...boxes.filter((box) => !box.checked).map((box) => box.value)].join(",");
  for (const link of button.form.querySelectorAll('a[href^="/plan/"]')) {
    link.setAttribute("href", withParam(link.getAttribute("href"), "unticked", unticked));
  }
  history.replaceState(null, "", withParam(location.pathname + location.search, "unticked", unticked));
}

function showPartlyTicked(file) {
  const [whole, ...hunks] = file.querySelectorAll("[name=ticked]");
  if (whole) whole.indeterminate = whole.checked && hunks.some((hunk) => !hunk.checked);
}

button?.form.addEventListener("input", ({ target }) => {
  const [whole, ...hunks] = target.closest("[data-file]").querySelectorAll("[name=ticked]");
  if (target === whole) for (const hunk of hunks) hunk.checked = whole.checked;
  else whole.checked = hunks.some((hunk) => hunk.checked);
  showPartlyTicked(target.closest("[data-file]"));
  recount();
  carryTicks();
});

// A box may have been unticked while the page was still loading.
if (button?.form.querySelector("[name=ticked]")) {
  button.form.querySelectorAll("[data-file]").forEach(showPartlyTicked);
  recount();
  carryTicks();
}
