// Keeps the page's `data-live` part current, by fetching the page again whenever the daemon reports something.

const SETTLE_MS = 200;
// An open turn or a running task changes with no event, and "2 min ago" does too.
const BUSY_MS = 2000;
const IDLE_MS = 60000;
// A pointer that moved this lately may be on its way to a row.
const AIMING_MS = 1000;

const indicator = document.getElementById("connection");
const arrived = document.getElementById("arrived");
const unseen = new Set();
const region = () => document.querySelector("[data-live]");
let source, timer, isFetching, isDue, isPressed, isConnected, isBehind;
let pointer = { x: 0, y: 0, at: -Infinity };
let lastSeen = region()?.outerHTML;
// Such a page lacks all but its live part. Any other is never reloaded, which would lose what is typed in it.
const loadedAsError = Boolean(region()?.querySelector(".empty[role=alert]"));

function refreshIn(delay) {
  clearTimeout(timer);
  timer = setTimeout(refresh, delay);
}

export function refreshSoon() {
  if (!isDue && !isFetching) refreshIn(SETTLE_MS);
  isDue = true;
}

// Replacing the page would lose a click, a selection of text, or the answer to a form.
const hasSelection = () => !getSelection().isCollapsed && getSelection().containsNode(region(), true);
const isInUse = () =>
  isPressed || performance.now() - pointer.at < AIMING_MS || hasSelection() ||
  region().closest("[aria-busy]") || region().querySelector("[aria-busy]");

async function refresh() {
  if (document.hidden || !region()) return;
  [isFetching, isDue] = [true, false];
  try {
    const response = await fetch(location.href);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const fresh = page.querySelector("[data-live]");
    if (response.ok && loadedAsError) location.reload();
    isBehind = Boolean(fresh) && fresh.outerHTML !== lastSeen;
    if (isBehind && isInUse()) isDue = true;
    else if (isBehind) replace(fresh);
    show();
  } catch {
    // The indicator says that the console is gone.
  }
  isFetching = false;
  refreshIn(isDue ? (isInUse() ? AIMING_MS : SETTLE_MS) : region().querySelector("[data-busy]") ? BUSY_MS : IDLE_MS);
}

// Carries over what the user has done: focus, typing, ticks, scrolling, and what is folded.
function replace(fresh) {
  [lastSeen, isBehind] = [fresh.outerHTML, false];
  const aimed = document.elementFromPoint(pointer.x, pointer.y)?.closest("[data-live] [data-row][id]");
  const aimedTop = aimed?.getBoundingClientRect().top;
  const old = region();
  const focused = old.contains(document.activeElement) ? document.activeElement : null;
  const states = [...old.querySelectorAll("[id]")].map((element) => [element, element.scrollTop, element.scrollHeight]);
  for (const failure of old.querySelectorAll(":scope > .failure")) fresh.firstElementChild?.after(failure);
  old.replaceWith(fresh);
  for (const [was, scrollTop, height] of states) {
    const now = document.getElementById(was.id);
    if (was.matches("input")) now?.replaceWith(was);
    else if (now && was.matches("details")) now.open = was.open;
    // An output is scrolled from its end, so what it has gained there is made up for.
    if (now && scrollTop) now.scrollTop = scrollTop < 0 ? scrollTop - (now.scrollHeight - height) : scrollTop;
  }
  if (focused) counterpart(focused, fresh)?.focus({ preventScroll: true });
  if (aimed) keepInPlace(document.getElementById(aimed.id), aimedTop);
  const known = new Set(states.map(([was]) => was.id));
  for (const row of fresh.querySelectorAll("[data-row][id]")) if (!known.has(row.id)) unseen.add(row.id);
  showArrivals();
}

// Says so when rows have arrived above what is in sight.
function showArrivals() {
  const top = Math.max(document.querySelector(".top").getBoundingClientRect().bottom, 0);
  for (const id of unseen) if (!(document.getElementById(id)?.getBoundingClientRect().top < top)) unseen.delete(id);
  [arrived.hidden, arrived.textContent] = [!unseen.size, `↑ ${unseen.size} new`];
}

// The row under the pointer stays there, and the page moves around it. A short page is given room for that.
function keepInPlace(row, top) {
  const wanted = scrollY + (row?.getBoundingClientRect().top ?? top) - top;
  if (wanted > scrollY) document.body.style.minHeight = `${wanted + innerHeight}px`;
  scrollTo(scrollX, wanted);
}

function counterpart(element, fresh) {
  if (element.isConnected) return element;
  const owner = element.closest("[id]");
  const candidates = [...(document.getElementById(owner?.id) ?? fresh).querySelectorAll(element.localName)];
  const identity = (each) => each.getAttribute("href") ?? each.value ?? "";
  return candidates.find((each) => identity(each) === identity(element));
}

function show() {
  if (isConnected === undefined) return;
  const paused = hasSelection() ? "Paused while text is selected" : "Paused";
  indicator.textContent = !isConnected ? "Disconnected" : isBehind ? paused : "Live";
  indicator.className = !isConnected ? "lost" : isBehind ? "paused" : "";
}

// A browser allows six connections to one host, so only a tab that is in sight keeps one.
function listen() {
  source?.close();
  if (document.hidden || !region()) return;
  source = new EventSource("/events");
  source.onmessage = () => { isConnected = true; show(); refreshSoon(); };
  source.onerror = () => { isConnected = false; show(); };
  isDue = false;
}

// The token is in a cookie by now, and a notice is for once.
const address = new URL(location);
address.search = address.search.slice(1).split("&").filter((pair) => !/^(token|notice)=/.test(pair)).join("&");
history.replaceState(null, "", address);

addEventListener("pointermove", ({ clientX: x, clientY: y, target }) => {
  if (x !== pointer.x || y !== pointer.y) pointer = { x, y, at: region()?.contains(target) ? performance.now() : -Infinity };
});
document.documentElement.addEventListener("pointerleave", () => { pointer = { x: 0, y: 0, at: -Infinity }; });
addEventListener("pointerdown", () => { isPressed = true; });
for (const end of ["pointerup", "pointercancel", "contextmenu"]) addEventListener(end, () => { isPressed = false; });
addEventListener("scroll", showArrivals, { passive: true });
arrived.addEventListener("click", () => {
  document.body.style.minHeight = "";
  scrollTo(scrollX, 0);
});
addEventListener("pagehide", () => source?.close());
addEventListener("pageshow", listen);
document.addEventListener("visibilitychange", listen);
