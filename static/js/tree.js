// The tree's pointer and keyboard handling, following the WAI-ARIA tree pattern.

import {
  editListParameter,
  isPlainClick,
  openSession,
  getRevealedAncestors,
  navigate,
  setParameters,
} from "./navigation.js";
import { BASE, tree } from "./panels.js";

const getRows = () => [...tree.element.querySelectorAll("[role=treeitem]")];
const getSelectedRow = () => tree.element.querySelector("[aria-selected=true]");
const getLevel = (row) => Number(row.ariaLevel);
let renderedPath = null;

function setExpanded(rows, expanded) {
  const url = new URL(location);
  const names = rows.flatMap((row) => [row.dataset.ref, row.dataset.uid]);
  editListParameter(url, expanded ? "shut" : "open", { remove: names });
  editListParameter(url, expanded ? "open" : "shut", { add: rows.map((row) => row.dataset.ref) });
  for (const row of rows) row.ariaExpanded = expanded;
  navigate(url, { replace: true });
}

function activateRow(row) {
  const { parentRef: parentRef, skip, ref } = row.dataset;
  if (ref) return openSession(`s/${ref}/`, { fromTree: true });
  const url = new URL(location);
  editListParameter(url, "skip", { remove: [parentRef], add: [`${parentRef}~${skip}`] });
  tree.pagedParentRef = parentRef;
  row.blur();
  navigate(url);
}

function findParentRow(row) {
  const allRows = getRows();
  return allRows.slice(0, allRows.indexOf(row)).findLast((previous) => getLevel(previous) < getLevel(row));
}

function makeTabStop(row) {
  for (const other of tree.element.querySelectorAll("[role=treeitem][tabindex='0']")) other.tabIndex = -1;
  if (row) row.tabIndex = 0;
}

const KEY_HANDLERS = {
  ArrowDown: (row) => row.nextElementSibling?.focus(),
  ArrowUp: (row) => row.previousElementSibling?.focus(),
  Home: () => getRows()[0].focus(),
  End: () => getRows().at(-1).focus(),
  ArrowRight(row) {
    if (row.ariaExpanded === "false") setExpanded([row], true);
    else if (row.nextElementSibling && getLevel(row.nextElementSibling) > getLevel(row)) row.nextElementSibling.focus();
  },
  ArrowLeft: (row) => (row.ariaExpanded === "true" ? setExpanded([row], false) : findParentRow(row)?.focus()),
  Enter: activateRow,
  " ": activateRow,
  "*"(row) {
    const collapsedRows = getRows().filter(
      (other) => other.ariaExpanded === "false" && getLevel(other) === getLevel(row),
    );
    setExpanded(
      collapsedRows.filter((other) => findParentRow(other) === findParentRow(row)),
      true,
    );
  },
};

document.addEventListener("keydown", (event) => {
  if (event.metaKey || event.ctrlKey || event.altKey || event.target.closest("input, select, dialog, .rename")) return;
  const row = event.target.closest("[role=treeitem]");
  if (row && KEY_HANDLERS[event.key]) {
    event.preventDefault();
    KEY_HANDLERS[event.key](row);
  } else if (event.key === "/" || /^[1-9]$/.test(event.key)) {
    if (event.key === "/") event.preventDefault();
    document.querySelector("#go input").focus();
  } else if (event.key === "ArrowDown" && event.target === document.body) {
    event.preventDefault();
    (getSelectedRow() ?? getRows()[0])?.focus();
  } else if (event.key === "Escape" && location.pathname !== BASE) {
    getSelectedRow()?.focus({ preventScroll: true });
    openSession(BASE);
  } else if (event.key === "?") {
    document.getElementById("keys").showModal();
  }
});

tree.element.addEventListener("focusin", ({ target }) => target.role === "treeitem" && makeTabStop(target));

tree.element.addEventListener("click", (event) => {
  const row = event.target.closest("[role=treeitem]");
  const expand = event.target.closest("[data-expand]")?.dataset.expand;
  if (expand) {
    const collapsedRef = expand === "none" ? getRevealedAncestors()[0]?.[0] : "";
    navigate(setParameters({ expand, open: "", shut: collapsedRef }));
  } else if (event.target.closest("[data-keys]")) {
    document.getElementById("keys").showModal();
  } else if (row && isPlainClick(event) && !event.target.matches(".chip")) {
    event.preventDefault();
    row.focus({ preventScroll: true });
    if (event.target.matches(".toggle") && row.ariaExpanded) setExpanded([row], row.ariaExpanded === "false");
    else activateRow(row);
  }
});

function handleSwap() {
  const selected = getSelectedRow();
  if (!tree.element.querySelector("[role=treeitem][tabindex='0']")) makeTabStop(selected ?? getRows()[0]);
  if (location.pathname !== renderedPath) selected?.scrollIntoView({ block: "nearest" });
  if (tree.focusSelected) selected?.focus();
  if (tree.pagedParentRef) {
    const parentRow = getRows().find((row) => row.dataset.ref === tree.pagedParentRef);
    parentRow?.scrollIntoView({ block: "start" });
    parentRow?.focus();
  }
  renderedPath = location.pathname;
  tree.focusSelected = tree.pagedParentRef = false;
}

tree.onSwap.push(handleSwap);
handleSwap();
