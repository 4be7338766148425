// Keeps a page up to date. The server renders all of the HTML, and sends it again whenever it would differ.

const TYPING_PAUSE_MS = 120;
const RECONNECT_MS = 1000;

const main = document.getElementById("main");
const stopped = document.getElementById("stopped");
const live = document.getElementById("live");
let stream;
let timer;
// The rows are those of an earlier search until the stream answers, so a key that goes to them is held until then.
let isSearching = false;
let isLeavingSearch = false;

function disconnect() {
  clearTimeout(timer);
  stream?.close();
}

// Follows the page at the current address. A hidden tab does not, because a browser opens only six connections
// to one server.
function connect() {
  disconnect();
  if (document.hidden || !("stream" in document.body.dataset)) return;
  stream = new EventSource(location.href);
  stream.onmessage = (event) => {
    showConnected(true);
    show(new DOMParser().parseFromString(JSON.parse(event.data), "text/html"));
    isSearching = false;
    if (isLeavingSearch) leaveSearch();
  };
  stream.onerror = () => {
    disconnect();
    // A browser also cuts the stream when it leaves the page, which is no reason for an alarm.
    timer = setTimeout(() => {
      showConnected(false);
      connect();
    }, RECONNECT_MS);
  };
}

function showConnected(isConnected) {
  live.hidden = !isConnected;
  stopped.hidden = isConnected;
}

function show(page) {
  const focused = document.activeElement;
  document.title = page.title;
  updateChildren(main, page.getElementById("main"));
  // A row that moves loses the focus.
  if (focused !== document.activeElement) (focused.isConnected ? focused : main).focus({ preventScroll: true });
}

// Changes only what differs, so that the focus, the selection and the scroll position stay. Elements with the same
// `data-key` are the same wherever they stand, and other nodes are paired in order.
function updateChildren(parent, wanted) {
  const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
  const candidates = Map.groupBy(parent.childNodes, identity);
  const pairs = [...wanted.childNodes].map((node) => [candidates.get(identity(node))?.shift(), node]);
  for (const unused of [...candidates.values()].flat()) unused.remove();

  let next = parent.firstChild;
  for (const [existing, node] of pairs) {
    // Text in the way is put aside until its turn, because to move the element instead would cost it the focus.
    while (existing instanceof Element && next instanceof Text) {
      const text = next;
      next = text.nextSibling;
      text.remove();
    }
    if (existing === next) next = next.nextSibling;
    else parent.insertBefore(existing ?? node, next);
    if (existing) update(existing, node);
  }
}

function update(node, wanted) {
  if (!(node instanceof Element)) {
    if (node.nodeValue !== wanted.nodeValue) node.nodeValue = wanted.nodeValue;
    return;
  }
  const chosen = wanted.value;
  for (const name of node.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  updateChildren(node, wanted);
  // The address has what was typed, so this differs only after a link or the back button.
  if (node.matches("input, select") && node.value !== chosen) node.value = chosen;
}

function applyField(field) {
  const address = new URL(location);
  for (const [name, value] of new FormData(field.form)) {
    if (value) address.searchParams.set(name, value);
    else address.searchParams.delete(name);
  }
  address.searchParams.delete("page");
  history[field.matches("input") ? "replaceState" : "pushState"](null, "", address);
  isSearching = true;
  isLeavingSearch = false;
  // The old stream would bring back the old text.
  disconnect();
  timer = setTimeout(connect, TYPING_PAUSE_MS);
}

// A link to another filter or page of the same view needs no reload.
function followInPlace(event) {
  const link = event.target.closest("main a[href]");
  const isPlainClick = !(event.button || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
  if (!link || !isPlainClick || link.pathname !== location.pathname) return;
  event.preventDefault();
  history.pushState(null, "", link.href);
  if (link.rel) link.closest("section").scrollIntoView();
  connect();
}

function leaveSearch() {
  isLeavingSearch = isSearching;
  if (!isSearching && document.activeElement.id === "search") document.querySelector(".row-link")?.focus();
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.id === "search" && ["ArrowDown", "Enter"].includes(event.key)) {
    event.preventDefault();
    return leaveSearch();
  }
  const search = document.getElementById("search");
  const rows = [...document.querySelectorAll(".row-link")];
  const at = rows.indexOf(event.target);
  let target;
  if (event.target.matches("input, select")) return;
  else if (event.key === "/") target = search;
  else if (event.key === "j" || (event.key === "ArrowDown" && at >= 0)) target = rows[at + 1];
  else if (event.key === "k" || (event.key === "ArrowUp" && at >= 0)) target = rows[at - 1] ?? search;
  if (!target) return;
  event.preventDefault();
  target.focus();
}

// The reply has set the cookie, so the token need not stay in the address bar, in bookmarks or in a shared screen.
const address = new URL(location);
address.searchParams.delete("token");
history.replaceState(null, "", address);

document.addEventListener("input", (event) => applyField(event.target));
document.addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("click", followInPlace);
document.addEventListener("keydown", onKey);
document.addEventListener("visibilitychange", connect);
addEventListener("popstate", connect);
addEventListener("pagehide", disconnect);
addEventListener("pageshow", (event) => event.persisted && connect());
connect();
