// The page's title: the count of sessions that need the user, and the open session.

import { pane, tree } from "./panels.js";

function updateTitle() {
  const count = document.getElementById("needs-you")?.dataset.count;
  const session = pane.element.querySelector(".pane-session")?.dataset.title;
  document.title = `${count ? `(${count}) ` : ""}${session ? `${session} · ` : ""}HtmlGraph`;
}

tree.onSwap.push(updateTitle);
pane.onSwap.push(updateTitle);
updateTitle();
