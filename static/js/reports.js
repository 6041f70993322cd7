import "./copy.js";
import "./live_report.js";
import "./waterfall.js";
import { onFilterChange } from "./filters.js";
import { timeZoneChanged } from "./zone.js";

if (timeZoneChanged && document.querySelector(".report")) location.reload();

onFilterChange((controls) => {
  const { form, name, type } = controls.at(-1);
  if (name === "when") for (const date of form.querySelectorAll("[type=date]")) date.value = "";
  if (type === "date") form.elements.when.value = "";
  form.requestSubmit();
});

// Omit empty fields from the URL.
document.addEventListener("formdata", ({ target, formData }) => {
  if (target.method === "get") for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.closest("input, textarea, select")) return;
  event.preventDefault();
  document.querySelector("#go input").focus();
});
