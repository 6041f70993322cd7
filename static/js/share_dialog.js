// htmx's CSRF header, and the Share dialog that it loads.

import "./requests.js";

const dialog = document.getElementById("share");

document.addEventListener("htmx:configRequest", ({ detail }) => {
  if (detail.verb !== "get") detail.headers["X-CSRFToken"] = document.querySelector("meta[name=csrf-token]").content;
});

document.addEventListener("htmx:afterRequest", ({ detail }) => {
  if (detail.target === dialog && detail.successful && !dialog.open) dialog.showModal();
});

// Remove the preview, which has an open WebSocket.
dialog.addEventListener("close", () => dialog.replaceChildren());
