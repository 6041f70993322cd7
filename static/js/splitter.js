// Resizing the pane, by pointer or arrow keys. The width is a percentage, stored in this browser.

const STORAGE_KEY = "htmlgraph-pane-percent";
const KEY_STEPS = { ArrowLeft: 3, ArrowRight: -3 };

const splitter = document.getElementById("splitter");

function setPaneWidth(percent) {
  const clamped = Math.round(Math.min(Math.max(percent, Number(splitter.ariaValueMin)), Number(splitter.ariaValueMax)));
  splitter.parentElement.style.setProperty("--pane-width", `${clamped}%`);
  splitter.ariaValueNow = clamped;
  localStorage.setItem(STORAGE_KEY, clamped);
}

splitter.addEventListener("pointerdown", (event) => {
  event.preventDefault();
  splitter.setPointerCapture(event.pointerId);
});

splitter.addEventListener("pointermove", ({ pointerId, clientX }) => {
  if (splitter.hasPointerCapture(pointerId)) setPaneWidth(100 * (1 - clientX / innerWidth));
});

splitter.addEventListener("keydown", ({ key }) => {
  if (KEY_STEPS[key]) setPaneWidth(Number(splitter.ariaValueNow) + KEY_STEPS[key]);
});

const storedPercent = Number(localStorage.getItem(STORAGE_KEY));
if (storedPercent) setPaneWidth(storedPercent);
