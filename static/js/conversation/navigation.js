// Moving to a turn, an error or another density.

import { showNotice } from "../notices.js";
import { fetchText } from "../requests.js";
import { announceChange, fetchFragment, findTopElement, stream } from "./fragments.js";
import { buildUrl, followPosition, getDensity, getPosition } from "./position.js";

let streamRequestCount = 0;

function scrollToElement(element) {
  const heading = element.previousElementSibling?.matches(".turn-heading") ? element.previousElementSibling : null;
  stream.scrollTop += (heading ?? element).getBoundingClientRect().top - stream.getBoundingClientRect().top - 8;
}

// Scroll a newly loaded stream to the event or turn that its URL names.
export function revealTarget() {
  const target = stream.querySelector(".linked, .callout, .summary") ?? stream.querySelector(".chunk");
  if (stream.dataset.opensAtEnd === "true") stream.scrollTop = stream.scrollHeight;
  else scrollToElement(target);
  delete stream.dataset.opensAtEnd;
  for (const button of document.querySelectorAll("button[data-density]")) {
    button.ariaPressed = button.dataset.density === getDensity();
  }
  announceChange();
  followPosition({ keepUrl: true });
  document.dispatchEvent(new Event("conversation:revealed"));
}

export async function loadStream(url, { updatesHistory = true } = {}) {
  const requestNumber = ++streamRequestCount;
  let fragment;
  try {
    fragment = await fetchFragment(url, { part: "stream" });
  } catch (error) {
    return showNotice(`Cannot load the conversation. ${error.message}`);
  }
  if (requestNumber !== streamRequestCount) return;
  if (updatesHistory) history.pushState(null, "", url);
  stream.replaceChildren(fragment);
  revealTarget();
}

export function goToTurn(ref, turn) {
  const heading = stream.querySelector(`:scope > [data-ref="${CSS.escape(ref)}"] > [data-turn="${turn}"]`);
  if (!heading) return loadStream(buildUrl(ref, { turn }));
  history.pushState(null, "", buildUrl(ref, { turn }));
  scrollToElement(heading);
  followPosition({ keepUrl: true });
}

// `step` is 1 or -1. Past the first or last turn, it moves to the adjacent leg.
export function stepTurn(step) {
  const { ref, turn } = getPosition();
  const outline = document.getElementById("outline");
  if (turn + step >= 1 && turn + step <= Number(outline.dataset.turnCount)) return goToTurn(ref, turn + step);
  const link = outline.querySelector("[aria-current]");
  (step > 0 ? link?.nextElementSibling : link?.previousElementSibling?.previousElementSibling)?.click();
}

export async function goToNextError() {
  const { ref, chunk } = getPosition();
  const linked = stream.querySelector(":scope > .chunk .linked");
  const { top, bottom } = stream.getBoundingClientRect();
  const linkedTop = linked?.getBoundingClientRect().top;
  const isLinkedInView = linkedTop >= top && linkedTop < bottom;
  const current = isLinkedInView ? linked : findTopElement(":scope > .chunk > [data-position]");
  const start = BigInt(current?.dataset.position ?? chunk.dataset.start) + BigInt(isLinkedInView);
  let match;
  try {
    [match] = JSON.parse(await fetchText(`api/sessions/${ref}/find/?errors&limit=1&start=${start}`)).matches;
  } catch (error) {
    return showNotice(`Cannot find the next error. ${error.message}`);
  }
  if (match) await loadStream(buildUrl(ref, { event: match.event.id }));
  else showNotice("No later error in this session.");
}

export function setDensity(density) {
  const { ref, turn } = getPosition();
  return loadStream(buildUrl(ref, { turn, density }));
}
