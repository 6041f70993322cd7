// Morphing a report without moving what the user is reading, or discarding what the user has entered.

import { isEdited } from "./forms.js";

const ROWS = "tr, .item, .lane, .gauge, details";
const KEYED_ELEMENTS = `section, form, ${ROWS}`;
const ANCHORS = `h1, h2, .metrics, ${ROWS}`;
const FIELDS = "input, select, textarea";

const idsByKey = new Map();

// The part of an element that identifies it, and does not change with its figures.
function getLabel(element) {
  if (element.matches("form")) return element.getAttribute("action");
  if (element.matches("section")) return element.querySelector("h2")?.firstChild?.textContent;
  const label = element.querySelector("a[href]")?.getAttribute("href") ?? element.querySelector("[title]")?.title;
  return label ?? element.firstElementChild?.textContent;
}

// Without ids, rows are matched by position, and a new row would replace the text of every row below it.
function assignIds(root) {
  const counts = new Map();
  for (const element of root.querySelectorAll(KEYED_ELEMENTS)) {
    if (element.hasAttribute("id")) continue;
    const key = `${element.parentElement.closest("[id]")?.getAttribute("id")} ${element.tagName} ${getLabel(element)}`;
    counts.set(key, (counts.get(key) ?? 0) + 1);
    const uniqueKey = `${key} ${counts.get(key)}`;
    if (!idsByKey.has(uniqueKey)) idsByKey.set(uniqueKey, `report-part-${idsByKey.size}`);
    element.setAttribute("id", idsByKey.get(uniqueKey));
  }
}

function findScroller(element) {
  const isScrollable = /auto|scroll/.test(getComputedStyle(element).overflowY);
  if (isScrollable && element.scrollHeight > element.clientHeight) return element;
  return element.parentElement ? findScroller(element.parentElement) : document.scrollingElement;
}

// Return the elements whose position must not change. A page at its top has none, so that new rows are visible.
function findAnchors(main, scroller) {
  const isVisible = (element) => {
    const { top, bottom } = element.getBoundingClientRect();
    return bottom > 0 && top < innerHeight;
  };
  const field = document.activeElement;
  if (main.contains(field) && field.matches(FIELDS) && isVisible(field)) return [field];
  return scroller.scrollTop > 0 ? [...main.querySelectorAll(ANCHORS)].filter(isVisible) : [];
}

function shouldMorph(oldNode, newNode) {
  if (!(oldNode instanceof Element)) return true;
  if (oldNode.matches(FIELDS) && (oldNode === document.activeElement || isEdited(oldNode))) return false;
  return !oldNode.matches("[data-copied]") && !oldNode.isEqualNode(newNode);
}

export function morphReport(main, replacement) {
  const scroller = findScroller(document.querySelector(".report"));
  const tops = new Map(findAnchors(main, scroller).map((anchor) => [anchor, anchor.getBoundingClientRect().top]));
  assignIds(main);
  assignIds(replacement);
  Idiomorph.morph(main, [...replacement.childNodes], {
    morphStyle: "innerHTML",
    callbacks: { beforeNodeMorphed: shouldMorph, beforeAttributeUpdated: (name) => name !== "open" },
  });
  htmx.process(main);
  document.dispatchEvent(new Event("report:updated"));
  // The median, so that the page does not follow one row that was sorted elsewhere.
  const shifts = [...tops]
    .filter(([anchor]) => anchor.isConnected)
    .map(([anchor, top]) => anchor.getBoundingClientRect().top - top)
    .sort((a, b) => a - b);
  const shift = shifts[shifts.length >> 1];
  if (shift) scroller.scrollTop += shift;
}
