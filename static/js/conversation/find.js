// Finding text in the session, on the server, and highlighting it in what is loaded.

import { showNotice } from "../notices.js";
import { announceChange, fetchFragment, stream } from "./fragments.js";
import { getPosition } from "./position.js";

const DEBOUNCE_MS = 200;
const MAX_HIGHLIGHTS = 2000;

export const input = document.querySelector("#find input");
const matches = document.getElementById("matches");
let timer = null;
let ranges = [];

// Matches are found in each block's whole text, since highlighted code splits a phrase over several text nodes.
function* findRanges(block, pattern) {
  const walker = document.createTreeWalker(block, NodeFilter.SHOW_TEXT);
  const nodes = [];
  let text = "";
  while (walker.nextNode()) {
    nodes.push({ node: walker.currentNode, start: text.length });
    text += walker.currentNode.data;
  }
  const locate = (offset) => {
    const { node, start } = nodes.findLast((candidate) => candidate.start <= offset);
    return [node, offset - start];
  };
  for (const match of text.matchAll(pattern)) {
    const range = new Range();
    range.setStart(...locate(match.index));
    range.setEnd(...locate(match.index + match[0].length));
    yield range;
  }
}

function highlightMatches() {
  const words = input.value.split(/\s+/).filter(Boolean);
  const pattern = new RegExp(words.map(RegExp.escape).join("\\s+"), "gi");
  const chunks = words.length ? [...stream.querySelectorAll(":scope > .chunk")] : [];
  ranges = chunks.flatMap((chunk) => [...findRanges(chunk, pattern).take(MAX_HIGHLIGHTS)]);
  CSS.highlights?.set("match", new Highlight(...ranges.slice(0, 10 * MAX_HIGHLIGHTS)));
}

// The linked event opens at its start. If its first match is then out of view, scroll to that instead.
function revealMatch() {
  const body = stream.querySelector(".linked > .body, .message.linked");
  const range = body && ranges.find((candidate) => body.contains(candidate.startContainer));
  if (!range) return;
  for (const scroller of [range.startContainer.parentElement.closest("pre"), stream].filter(Boolean)) {
    const { top, bottom, height } = scroller.getBoundingClientRect();
    const matchBox = range.getBoundingClientRect();
    if (matchBox.bottom > bottom) scroller.scrollTop += matchBox.top - top - height / 3;
  }
}

export async function loadMatches() {
  const query = input.value.trim();
  highlightMatches();
  try {
    const fragment = query ? await fetchFragment(`s/${getPosition().ref}/find/`, { q: query }) : "";
    if (query !== input.value.trim()) return;
    matches.replaceChildren(...(query ? [fragment] : []));
    announceChange();
  } catch (error) {
    showNotice(`Cannot search this session. ${error.message}`);
  }
}

input.addEventListener("input", () => {
  const url = new URL(location);
  if (input.value.trim()) url.searchParams.set("q", input.value.trim());
  else url.searchParams.delete("q");
  history.replaceState(null, "", url);
  clearTimeout(timer);
  timer = setTimeout(() => {
    timer = null;
    loadMatches();
  }, DEBOUNCE_MS);
});

// Enter moves to the next match.
input.form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (timer !== null || !matches.firstElementChild) {
    clearTimeout(timer);
    timer = null;
    await loadMatches();
  }
  const links = [...matches.querySelectorAll("a")];
  (links[links.findIndex((link) => link.ariaCurrent) + 1] ?? links[0])?.click();
});

matches.addEventListener("click", ({ target }) => {
  matches.querySelector("[aria-current]")?.removeAttribute("aria-current");
  target.closest("a")?.setAttribute("aria-current", "true");
  target.scrollIntoView({ block: "nearest" });
});

document.addEventListener("conversation:changed", highlightMatches);
document.addEventListener("conversation:revealed", revealMatch);
