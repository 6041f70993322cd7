// The URL holds all view state. Controls change the URL, and the panels are refreshed from it.

import { onFilterChange } from "./filters.js";
import { BASE, PANE_PARAMETERS, TREE_PARAMETERS, pane, tree, serializeParameters } from "./panels.js";

let renderedUrl = new URL(location);

function refreshFromUrl({ reveal = false } = {}) {
  const url = new URL(location);
  const pathChanged = url.pathname !== renderedUrl.pathname;
  const hasChanged = (names) => serializeParameters(names, url) !== serializeParameters(names, renderedUrl);
  if (pathChanged || reveal || hasChanged(TREE_PARAMETERS)) tree.refresh({ userInitiated: true, resetView: reveal });
  const eventChanged = url.searchParams.has("event") && hasChanged(["event"]);
  if (pathChanged || hasChanged(PANE_PARAMETERS)) pane.refresh({ userInitiated: true, resetView: eventChanged });
  renderedUrl = url;
}

function formatUrl(url) {
  return url.pathname + url.search.replaceAll("%2C", ",").replaceAll("%3A", ":").replaceAll("%7E", "~");
}

export function navigate(url, { replace = false, reveal = false } = {}) {
  history[replace || formatUrl(url) === formatUrl(new URL(location)) ? "replaceState" : "pushState"](
    null,
    "",
    formatUrl(url),
  );
  refreshFromUrl({ reveal });
}

// Update the URL without a refresh, for state that the page already shows.
export function replaceUrl(url) {
  history.replaceState(null, "", formatUrl(url));
  renderedUrl = new URL(location);
}

export function setParameters(values, url = new URL(location)) {
  for (const [name, value] of Object.entries(values)) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  return url;
}

export function editListParameter(url, name, { add = [], remove = [] }) {
  const remaining = (url.searchParams.get(name) ?? "")
    .split(",")
    .filter((item) => item && !remove.includes(item.split("~")[0]));
  setParameters({ [name]: [...new Set([...remaining, ...add])].join(",") }, url);
}

// Return [ref, child offset] for each ancestor of the open session.
export function getRevealedAncestors() {
  const entries = document.getElementById("tree-state").dataset.revealed.split(" ").filter(Boolean);
  return entries.map((entry) => entry.split("~"));
}

export function openSession(href, { fromTree = false, resetPaging = false } = {}) {
  const target = new URL(href, document.baseURI);
  const url = new URL(location);
  const ancestors = getRevealedAncestors();
  // Ancestors that are expanded only to reveal the open session must stay expanded.
  const collapsedRefs = (url.searchParams.get("shut") ?? "").split(",");
  editListParameter(url, "open", { add: ancestors.map(([ref]) => ref).filter((ref) => !collapsedRefs.includes(ref)) });
  if (fromTree || target.pathname === BASE) {
    for (const [ref, skip] of ancestors)
      if (skip !== "0") editListParameter(url, "skip", { remove: [ref], add: [`${ref}~${skip}`] });
  } else {
    const pathRefs = [...ancestors.map(([ref]) => ref), document.querySelector(".pane-session")?.dataset.ref];
    for (const name of ["shut", "skip"]) editListParameter(url, name, { remove: pathRefs });
  }
  if (resetPaging) setParameters({ page: "", shut: "", skip: "" }, url);
  const tab = fromTree ? url.searchParams.get("tab") : "";
  for (const name of PANE_PARAMETERS) url.searchParams.delete(name);
  url.pathname = target.pathname;
  navigate(setParameters({ tab, event: target.searchParams.get("event") }, url), { reveal: resetPaging });
}

export function isPlainClick(event) {
  return !(event.metaKey || event.ctrlKey || event.shiftKey || event.altKey);
}

const getRenderedPage = () => document.getElementById("tree-state").dataset.page;
const getRequestedPage = () => new URL(location).searchParams.get("page") ?? "1";

// The server picks the page when it has to reveal a session.
function syncPageParameter() {
  if (getRenderedPage() === getRequestedPage()) return;
  replaceUrl(setParameters({ page: getRenderedPage() }));
  tree.renderedViewKey = tree.getViewKey();
}

tree.onSwap.push(syncPageParameter);
// A link opens on its session's page. A reload or Back returns to the page that was shown.
if (performance.getEntriesByType("navigation")[0].type === "navigate") syncPageParameter();
else if (getRenderedPage() !== getRequestedPage())
  addEventListener("pageshow", () => tree.refresh({ userInitiated: true, resetView: true }), { once: true });

addEventListener("popstate", () => refreshFromUrl());

document.addEventListener("click", (event) => {
  const control = event.target.closest("[data-set], a[data-session]");
  if (!control || !isPlainClick(event)) return;
  event.preventDefault();
  if (control.href) openSession(control.href);
  else navigate(setParameters(Object.fromEntries(new URLSearchParams(control.dataset.set))));
});

onFilterChange((controls) => {
  const values = Object.fromEntries(controls.map(({ name, value }) => [name, value]));
  const resets = controls[0].closest("#tree") ? { page: "1", skip: "" } : { start: "", before: "" };
  // A filter that is cleared cannot hide the open event.
  if (controls[0].closest("#pane") && controls.some(({ value }) => value)) resets.event = "";
  if ("when" in values) Object.assign(values, { from: "", to: "" });
  navigate(setParameters({ ...resets, ...values }));
});

document.getElementById("go").addEventListener("submit", (event) => {
  const input = event.target.elements.to;
  const ref = input.value.trim();
  if (!/^([\w.-]+:)?[1-9]\d*([a-z]{1,3}\d+)*[a-z]{0,3}$/i.test(ref)) return; // the server tries it as an id, then searches
  if (/^[\da-f]{7,}$/i.test(ref)) return; // it may be a commit's hash
  event.preventDefault();
  input.value = "";
  input.blur();
  tree.focusSelected = true;
  openSession(`s/${encodeURIComponent(ref).replace("%3A", ":")}/`, { resetPaging: true });
});
