// The session's pane: loading an event's body when it is opened, tailing the log, and renaming.

import { isPlainClick, replaceUrl, setParameters } from "./navigation.js";
import { showNotice } from "./notices.js";
import { BASE, pane, tree } from "./panels.js";
import { fetchText } from "./requests.js";

const MAX_TAILED_ROWS = 250;
const MAX_POSITION = 2n ** 62n;

let renderedPath = null;

async function loadBody(event) {
  const body = event.querySelector(".body");
  const { version } = event.dataset;
  if (!event.open || body.dataset.loaded === version) return;
  body.dataset.loaded = version;
  const path = `${BASE}s/${event.closest(".pane-session").dataset.ref}/events/${event.dataset.event}/`;
  try {
    const html = await fetchText(path);
    if (body.dataset.loaded === version) body.innerHTML = html;
  } catch (error) {
    delete body.dataset.loaded;
    if (!body.firstElementChild) setEventOpen(event, false);
    showNotice(`Cannot open the event. ${error.message}`);
  }
}

function setEventOpen(event, isOpen) {
  event.open = isOpen;
  const wasLinked = new URL(location).searchParams.get("event") === event.dataset.event;
  if (isOpen || wasLinked) replaceUrl(setParameters({ event: isOpen ? event.dataset.event : "" }));
}

pane.element.addEventListener(
  "toggle",
  ({ target }) => {
    if (target.matches(".event")) loadBody(target);
    else if (target.open) target.querySelector("input")?.select();
    else if (target.matches(".brief")) {
      pane.lastResponse = null; // it was not updated while it was open
      pane.refresh();
    }
  },
  true,
);

pane.element.addEventListener("click", (click) => {
  const event = click.target.closest(".event > summary")?.parentElement;
  if (!event || !isPlainClick(click)) return;
  click.preventDefault();
  setEventOpen(event, !event.open);
});

pane.element.addEventListener("keydown", ({ key, target }) => {
  const rename = target.closest(".rename");
  if (key !== "Escape" || !rename) return;
  rename.querySelector("form").reset();
  finishRenaming(rename);
});

pane.element.addEventListener("htmx:afterRequest", ({ detail }) => {
  const rename = detail.elt.closest(".rename");
  if (!rename || !detail.successful) return;
  finishRenaming(rename);
  pane.refresh();
  tree.refresh();
});

function finishRenaming(rename) {
  rename.open = false;
  rename.querySelector("summary").focus();
}

function handleSwap({ sameView = false, userInitiated = true, wasAtEnd = false, scrollTop = 0 } = {}) {
  const session = pane.element.querySelector(".pane-session");
  pane.element.querySelectorAll(".event[open]").forEach(loadBody);
  const scrollsAsWhole = pane.scroller === pane.element;
  if (session && !sameView && scrollsAsWhole && renderedPath === location.pathname) {
    // Another tab, filter or page of the same session scrolls back only as far as the tabs.
    document.getElementById("pane-tabs").scrollIntoView();
    pane.element.scrollTop = Math.min(scrollTop, pane.element.scrollTop);
  }
  renderedPath = location.pathname;
  const log = document.getElementById("log");
  if (!log) return;
  const query = new URL(location).searchParams;
  const linked = log.querySelector(".linked");
  const opensAtEnd = query.has("before") || ("running" in session.dataset && !query.has("start") && !scrollsAsWhole);
  if (!sameView && linked) linked.scrollIntoView({ block: "center" });
  else if (sameView ? wasAtEnd && !userInitiated && !isUserReading() : opensAtEnd)
    pane.scroller.scrollTop = pane.scroller.scrollHeight;
}

function isUserReading() {
  return pane.element.querySelector(".event[open]") || !getSelection().isCollapsed;
}

// A log that is being tailed drops its oldest rows, to bound its size.
pane.onRequest = (query) => {
  if (pane.element.querySelectorAll(".event").length < MAX_TAILED_ROWS || !pane.isAtEnd || isUserReading()) return;
  for (const name of ["start", "event"]) query.delete(name);
  query.set("before", MAX_POSITION);
  query.set("limit", MAX_TAILED_ROWS - 50);
};

// The pane never shows a session other than the one in the URL.
pane.onFailure = (reason) => {
  if (renderedPath === location.pathname) return;
  const placeholder = document.getElementById("pane-failure").content.cloneNode(true);
  placeholder.querySelector(".reason").textContent = reason;
  pane.replaceContent(...(location.pathname === BASE ? [] : [placeholder]));
  renderedPath = null;
};

pane.onSwap.push(handleSwap);
handleSwap();
