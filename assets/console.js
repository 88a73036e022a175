// Live updates, drafts and shortcuts. Every page works without this file.

const { prefix, eventId } = document.body.dataset;
const main = document.querySelector("main");
const news = document.querySelector("#news");
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const KINDS = ["running", "waiting", "stopped", "failed", "finished", "answered", "deleted"];

function announce(text) {
  news.textContent = text;
  news.href = main.dataset.url && location.pathname.endsWith("/answer") ? main.dataset.url : location.href.split("#")[0];
  news.hidden = false;
}

// Times

function showTimes() {
  for (const element of all("time")) {
    const time = new Date(element.dateTime);
    const minutes = Math.floor((Date.now() - time) / 60_000);
    const hours = Math.floor(minutes / 60);
    const age = minutes < 60 ? `${minutes} min` : hours < 48 ? `${hours} h` : `${Math.floor(hours / 24)} d`;
    element.textContent = minutes < 1 ? "just now" : `${age} ago`;
    element.title = time.toLocaleString([], { dateStyle: "medium", timeStyle: "long" });
  }
}

// Drafts: what is typed into an answer form outlives a reload, for as long as the tab does.
// Sending the form keeps its draft, since the sign-in may have ended or the hand-over may fail.

const draftKey = (form) => `draft:${form.dataset.draft}`;

function restoreDrafts() {
  for (const form of all("form[data-draft]")) {
    for (const [name, value] of JSON.parse(sessionStorage.getItem(draftKey(form)) ?? "[]")) {
      const control = form.elements.namedItem(name);
      if (control) control.value = value;
    }
  }
}

document.addEventListener("input", ({ target: { form } }) => {
  if (!form?.dataset.draft) return;
  const typed = [...new FormData(form)].filter(([name]) => name !== "csrf");
  sessionStorage.setItem(draftKey(form), JSON.stringify(typed));
});
document.addEventListener("submit", ({ target: form }) => {
  if (form.action.endsWith("/sign-out")) sessionStorage.clear();
});

// Redrawing

/** Whether a redraw would take something from the reader, or put another question under their hand. */
function isInUse(fresh) {
  const questions = (root) => all("form[data-draft]", root).map((form) => form.dataset.draft);
  const isReplaced = questions(main).length > 0 && questions(fresh).some((tag) => !questions(main).includes(tag));
  const hasDraft = all("form[data-draft]").some((form) => sessionStorage.getItem(draftKey(form)));
  const isTyping = main.contains(document.activeElement) && document.activeElement.matches("input, textarea, select");
  return isReplaced || hasDraft || isTyping || !getSelection().isCollapsed;
}

let redraws = 0;

async function redraw() {
  const changed = () => main.dataset.thread !== undefined && announce("This thread has changed. Show it");
  if (main.querySelector("[data-keep]")) return changed();
  const turn = ++redraws;
  const reply = await fetch(location.href).catch(() => null);
  const html = await reply?.text();
  if (turn !== redraws || !reply) return;
  const fresh = new DOMParser().parseFromString(html, "text/html").querySelector("main");
  if (!reply.ok || reply.redirected || isInUse(fresh)) return changed();
  for (const details of all("details[id]", main)) fresh.querySelector(`#${details.id}`)?.toggleAttribute("open", details.open);
  const focusable = () => all("a, button, summary", main);
  const focused = focusable().indexOf(document.activeElement);
  main.replaceChildren(...fresh.childNodes);
  Object.assign(main.dataset, fresh.dataset);
  if (focusable()[focused]?.matches("a, summary")) focusable()[focused].focus({ preventScroll: true });
  news.hidden = true;
  arrived.clear();
  moved.clear();
  prepare();
}

function prepare() {
  showTimes();
  restoreDrafts();
  for (const button of all("[data-copy]")) button.hidden = !navigator.clipboard;
}

// Events

let lastEventId = eventId;
let stream;
let titleTimer;
const arrived = new Set();
const moved = new Set();

async function showWaiting() {
  titleTimer = undefined;
  const reply = await fetch(`${prefix}/admin/waiting`);
  if (reply.redirected) return;
  const waiting = await reply.json();
  document.title = document.title.replace(/^(\(\d+\) )?/, waiting > 0 ? `(${waiting}) ` : "");
}

/** Rows never move by themselves: a banner counts what a reload would show. */
function countForInbox({ thread_id: id, phase }) {
  const isShown = all(".rows li").some((row) => row.dataset.id === id);
  const belongs = phase && [phase, ""].includes(main.dataset.inbox);
  if (isShown) moved.add(id);
  else if (belongs) arrived.add(id);
  else arrived.delete(id);
  const counts = [arrived.size && `${arrived.size} new`, moved.size && `${moved.size} changed`].filter(Boolean);
  if (counts.length > 0) announce(counts.join(", "));
  else news.hidden = true;
}

function onEvent(event) {
  lastEventId = event.lastEventId;
  const { data } = JSON.parse(event.data);
  titleTimer ??= setTimeout(showWaiting, 300);
  if (main.dataset.inbox !== undefined) countForInbox(data);
  else if (data.thread_id === main.dataset.thread) redraw();
}

/** A browser allows few connections to one host, so of the hidden tabs only an inbox keeps its own. */
function listen() {
  stream?.close();
  if (eventId === undefined || (document.hidden && main.dataset.inbox === undefined)) return;
  stream = new EventSource(`${prefix}/events?last_event_id=${lastEventId}`);
  for (const kind of KINDS) stream.addEventListener(`thread.${kind}`, onEvent);
  stream.onerror = () => stream.readyState === EventSource.CLOSED && announce("Live updates have stopped. Reload");
}

// Shortcuts

function moveFocus(by) {
  const links = all(".rows .title");
  links[Math.max(0, links.indexOf(document.activeElement) + by)]?.focus();
}

const openView = (index) => () => main.dataset.thread !== undefined && all(".tabs a")[index]?.click();
const SHORTCUTS = new Map([
  ["/", () => document.querySelector("[type=search]")?.select()],
  ["j", () => moveFocus(1)],
  ["k", () => moveFocus(-1)],
  ["u", () => document.querySelector(".brand").click()],
  ["1", openView(0)],
  ["2", openView(1)],
  ["3", openView(2)],
]);

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input, textarea, select");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !SHORTCUTS.has(event.key)) return;
  event.preventDefault();
  SHORTCUTS.get(event.key)();
});

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  await navigator.clipboard.writeText(target.previousElementSibling.textContent);
  target.textContent = "Copied";
});

prepare();
listen();
document.addEventListener("visibilitychange", listen);
setInterval(showTimes, 30_000);
// A step of a run is no event, and neither is the index's progress.
setInterval(() => !document.hidden && main.querySelector("[data-poll]") && redraw(), 1500);
