import "../copy.js";
import { subscribeToChanges } from "../socket.js";
import { timeZoneChanged } from "../zone.js";
import { input as findInput, loadMatches } from "./find.js";
import { stream } from "./fragments.js";
import { refreshConversation } from "./live.js";
import { goToNextError, goToTurn, loadStream, revealTarget, setDensity, stepTurn } from "./navigation.js";
import { buildUrl, followPosition } from "./position.js";

const KEY_HANDLERS = {
  j: () => stepTurn(1),
  k: () => stepTurn(-1),
  e: goToNextError,
  f() {
    openDrawer("navigator");
    findInput.select();
  },
  "/": () => document.querySelector("#go input").focus(),
  Escape: () => openDrawer(""),
};

// On a narrow screen the outline and the sidebar cover the stream, one at a time.
function openDrawer(id) {
  document.getElementById("conversation").dataset.drawer = id;
  for (const button of document.querySelectorAll("button[data-drawer]")) {
    button.ariaExpanded = button.dataset.drawer === id;
  }
}

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && event.target === findInput) {
    findInput.value = "";
    findInput.dispatchEvent(new Event("input"));
    stream.focus();
  }
  if (event.metaKey || event.ctrlKey || event.altKey || event.target.closest("input, select, textarea, dialog")) return;
  if (!KEY_HANDLERS[event.key]) return;
  event.preventDefault();
  KEY_HANDLERS[event.key]();
});

document.addEventListener("click", (event) => {
  const button = event.target.closest("button[data-density], button[data-drawer]");
  if (button?.dataset.density) setDensity(button.dataset.density);
  else if (button) openDrawer(button.ariaExpanded === "true" ? "" : button.dataset.drawer);
  const link = event.target.closest("#navigator a, #stream > .chunk > .turn-heading a");
  if (!link || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  openDrawer("");
  const { pathname, searchParams } = new URL(link.href);
  const ref = decodeURIComponent(pathname.split("/").at(-3));
  if (searchParams.has("turn")) goToTurn(ref, searchParams.get("turn"));
  else loadStream(buildUrl(ref, { event: searchParams.get("event") }));
});

addEventListener("popstate", () => {
  findInput.value = new URL(location).searchParams.get("q") ?? "";
  loadMatches();
  loadStream(location.href, { updatesHistory: false });
});

stream.addEventListener("scroll", () => followPosition(), { passive: true });

if (timeZoneChanged) location.reload();
history.scrollRestoration = "manual";
revealTarget();
stream.focus({ preventScroll: true });
if (findInput.value) loadMatches();
subscribeToChanges(refreshConversation);
