// On every page: a form is posted once, and the page load that follows discards nothing that the user typed.

const DRAFTS_KEY = "htmlgraph-drafts";
const RESUBMIT_DELAY_MS = 10000; // a cancelled navigation has no event
const DRAFT_FIELDS = "form[method=post] :is(textarea, select, input:not([type], [readonly]))";

let submittedAt = -Infinity;

const getFieldKey = (field) => `${field.form.getAttribute("action")} ${field.name}`;

function getDefaultValue(field) {
  if (!field.options) return field.defaultValue;
  return ([...field.options].find((option) => option.defaultSelected) ?? field.options[0])?.value;
}

export function isEdited(field) {
  return field.checked !== field.defaultChecked || field.value !== getDefaultValue(field);
}

function saveDrafts(submittedForm) {
  const drafts = [...document.querySelectorAll(DRAFT_FIELDS)]
    .filter(isEdited)
    .map((field) => ({ key: getFieldKey(field), value: field.value, wasSubmitted: field.form === submittedForm }));
  sessionStorage.setItem(DRAFTS_KEY, JSON.stringify(drafts));
}

// A form that succeeded has redirected. After a failure, the drafts are kept until the user returns to the form.
function restoreDrafts() {
  const hasSucceeded = performance.getEntriesByType("navigation")[0].redirectCount > 0;
  const fields = new Map([...document.querySelectorAll(DRAFT_FIELDS)].map((field) => [getFieldKey(field), field]));
  const drafts = JSON.parse(sessionStorage.getItem(DRAFTS_KEY) ?? "[]");
  const restorable = drafts.filter(({ key, wasSubmitted }) => fields.has(key) && !(hasSucceeded && wasSubmitted));
  for (const { key, value } of restorable) fields.get(key).value = value;
  if (hasSucceeded || restorable.length) sessionStorage.removeItem(DRAFTS_KEY);
}

// The browser restores the values that the controls had when the user left, which are those of the next page.
function resetFilters() {
  for (const field of document.querySelectorAll(".controls :is(select, input), #go input")) {
    field.value = getDefaultValue(field);
  }
}

document.addEventListener("submit", (event) => {
  if (event.defaultPrevented || event.target.method !== "post") return;
  if (performance.now() - submittedAt < RESUBMIT_DELAY_MS) return event.preventDefault();
  submittedAt = performance.now();
  saveDrafts(event.target);
});

addEventListener("pageshow", ({ persisted }) => {
  submittedAt = -Infinity;
  if (persisted || performance.getEntriesByType("navigation")[0].type !== "navigate") setTimeout(resetFilters);
});

document.getElementById("go")?.addEventListener("keydown", ({ key, target }) => {
  if (key !== "Escape") return;
  target.value = "";
  target.blur();
});

restoreDrafts();
