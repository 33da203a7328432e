// `j` and `k` move through `data-row`s. Any other key presses its `data-key`: the row's own, or else the page's.

const FOCUSABLE = "summary, a[href], button:enabled, select, input:enabled:not([type=hidden])";

const rowOf = (element) => element.closest("[data-row]");

// From outside any row, it goes to the nearest one in that direction.
function move(step) {
  const from = rowOf(document.activeElement) ?? document.activeElement;
  const side = step > 0 ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  const rows = [...document.querySelectorAll("[data-row]")].filter((row) => from.compareDocumentPosition(row) & side);
  const controls = rows.map((row) => row.querySelector(FOCUSABLE)).filter((each) => each && each !== document.activeElement);
  controls.at(step > 0 ? 0 : -1)?.focus();
}

function press(key) {
  const selector = `[data-key="${CSS.escape(key)}"]`;
  const target = rowOf(document.activeElement)?.querySelector(selector) ??
    [...document.querySelectorAll(selector)].find((each) => !rowOf(each));
  if (target?.matches("textarea, input:not([type=checkbox])")) target.focus();
  else target?.click();
  return target;
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Enter" && event.target.matches("[data-deliberate] input")) {
    // A browser would press the form's first button, and so decide or write what nobody chose.
    event.preventDefault();
    rowOf(event.target)?.querySelector("[data-opens]")?.click();
  } else if (event.target.matches("textarea, input:not([type=checkbox]), select:not([data-row] *)")) {
    if (event.key === "Escape") event.target.blur();
  } else if (event.key === "j" || event.key === "k") {
    move(event.key === "j" ? 1 : -1);
    event.preventDefault();
  } else if (!event.target.matches("select") && press(event.key)) {
    event.preventDefault();
  }
});
