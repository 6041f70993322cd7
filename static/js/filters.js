// When a filter applies. A date field fires `change` for each digit, so a typed date waits for Enter or for blur.

const DATE_FIELDS = ".controls [type=date]";

// Call `apply` with the controls that the user has finished changing.
export function onFilterChange(apply) {
  const changedControls = new Set();
  let isTyping = false;

  function applyChanges() {
    const isPartialDate = (control) =>
      control.validity.badInput || (control.type === "date" && control.value[0] === "0");
    const controls = [...changedControls].filter((control) => control.isConnected && !isPartialDate(control));
    changedControls.clear();
    if (controls.length) apply(controls);
  }

  document.addEventListener("keydown", (event) => {
    if (!event.target.matches(DATE_FIELDS)) return;
    isTyping = !event.altKey && /^(\d|Arrow.*|Backspace|Delete)$/.test(event.key);
    if (event.key !== "Enter" || !changedControls.size) return;
    event.preventDefault();
    applyChanges();
  });
  for (const name of ["keyup", "pointerdown"]) document.addEventListener(name, () => (isTyping = false));

  document.addEventListener("change", ({ target }) => {
    if (!target.matches(`.controls select, ${DATE_FIELDS}`)) return;
    changedControls.add(target);
    if (!(isTyping && target.type === "date")) applyChanges();
  });

  document.addEventListener("focusout", ({ target, relatedTarget }) => {
    if (target.matches(DATE_FIELDS) && !relatedTarget?.matches(DATE_FIELDS)) applyChanges();
  });
}
