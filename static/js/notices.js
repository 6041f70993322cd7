const NOTICE_DURATION_MS = 6000;

export function showNotice(text) {
  const notice = Object.assign(document.createElement("p"), { className: "toast", role: "alert", textContent: text });
  document.querySelector(".toast")?.remove();
  // A modal dialog covers the rest of the page, and makes it inert.
  (document.querySelector("dialog:modal") ?? document.body).append(notice);
  setTimeout(() => notice.remove(), NOTICE_DURATION_MS);
}
