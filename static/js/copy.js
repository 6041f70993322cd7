import { showNotice } from "./notices.js";
import { fetchText } from "./requests.js";

async function copyText(button, text) {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // The clipboard API is available only on https and loopback origins.
    return prompt("Copy this:", text);
  }
  button.dataset.copied = "";
  setTimeout(() => delete button.dataset.copied, 1200);
}

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-copy], [data-copy-link], [data-copy-from]");
  if (!button) return;
  const { copy: text, copyLink, copyFrom } = button.dataset;
  if (!copyFrom) return copyText(button, text ?? new URL(copyLink, document.baseURI).href);
  try {
    await copyText(button, await fetchText(copyFrom));
  } catch (error) {
    showNotice(`Nothing was copied. ${error.message}`);
  }
});
