// Asking for the browser's permission to show notifications, which needs a click.

import { showNotification } from "./notifications.js";

const form = document.getElementById("browser-notifications");
const notice = document.getElementById("notification-permission");
const testButton = document.getElementById("test-notification");
const isAvailable = isSecureContext && "Notification" in window;

function describePermission() {
  if (!isSecureContext) return "Browsers show notifications only for an https or localhost address.";
  if (!isAvailable) return "This browser has no notifications. Use a webhook instead.";
  if (Notification.permission === "denied")
    return "This browser blocks notifications. Allow them in its site settings.";
  return Notification.permission === "default" && testButton
    ? "Choose “Show a test” to allow them in this browser."
    : "";
}

function updateNotice() {
  notice.textContent = describePermission();
  notice.hidden = !notice.textContent;
}

let hasAsked = false;

form.addEventListener("submit", async (event) => {
  if (hasAsked || !isAvailable || Notification.permission !== "default" || event.submitter?.name === "off") return;
  event.preventDefault();
  hasAsked = true;
  await Notification.requestPermission();
  setTimeout(() => form.requestSubmit(event.submitter)); // a form ignores it until its submit event has ended
});

testButton?.addEventListener("click", async () => {
  if (isAvailable && (await Notification.requestPermission()) === "granted") {
    showNotification({ title: "Test from HtmlGraph", body: "Notifications will look like this.", path: "/settings/" });
  }
  updateNotice();
});

updateNotice();
