// Keeps a plan's boxes, and the count on its button, in step.

const button = document.querySelector("#plan [data-count]");
const verb = button?.textContent.split(" ")[0];

function recount() {
  const unticked = button.form.querySelectorAll("header [name=ticked]:not(:checked, :indeterminate)");
  const count = button.dataset.count - unticked.length;
  button.textContent = count ? `${verb} ${count.toLocaleString("en")} ${count === 1 ? "file" : "files"}` : verb;
  button.disabled = !count && !("git" in button.dataset);
}

button?.form.addEventListener("input", ({ target }) => {
  const [whole, ...hunks] = target.closest("[data-file]").querySelectorAll("[name=ticked]");
  if (target === whole) for (const hunk of hunks) hunk.checked = whole.checked;
  else whole.checked = hunks.some((hunk) => hunk.checked);
  whole.indeterminate = whole.checked && hunks.some((hunk) => !hunk.checked);
  recount();
});

// A box may have been unticked while the page was still loading.
if (button?.form.querySelector("[name=ticked]")) recount();
