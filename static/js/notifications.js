// Browser notifications. One tab holds a lock and shows them, and the next takes over from its stored cursor.

import { fetchText } from "./requests.js";

const LOCK_NAME = "htmlgraph-notifications";
const CURSOR_KEY = "htmlgraph-notification-cursor";
const RETRY_DELAY_MS = 5000;

let queue = Promise.resolve();
let retryTimer = null;

export function showNotification({ id, title, body, path }) {
  const icon = document.querySelector("link[rel=icon]").href;
  new Notification(title, { body, icon, tag: id ? `htmlgraph-${id}` : "" }).onclick = ({ target }) => {
    target.close();
    // This tab may have a draft, or a position that the user wants to keep.
    if (location.pathname === path) window.focus();
    else window.open(path);
  };
}

async function showNewNotifications() {
  clearTimeout(retryTimer);
  if (Notification.permission !== "granted") return;
  const { messages, cursor } = JSON.parse(await fetchText(`/notifications/?after=${localStorage[CURSOR_KEY] ?? 0}`));
  localStorage[CURSOR_KEY] = cursor;
  messages.forEach(showNotification);
}

function enqueueCheck() {
  queue = queue.then(showNewNotifications).catch(() => (retryTimer = setTimeout(enqueueCheck, RETRY_DELAY_MS)));
}

// Both APIs exist only on https and loopback origins.
if (window.Notification && navigator.locks) {
  navigator.locks.request(LOCK_NAME, () => {
    document.addEventListener("socket:notified", enqueueCheck);
    enqueueCheck();
    return new Promise(() => {}); // held until the page closes
  });
}
