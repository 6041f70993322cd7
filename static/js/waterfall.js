// Zooming: every bar shows the same window on the shared axis. The window is in the URL, as fractions of the whole.

const MIN_SPAN = 0.002;
const TICK_COUNT = 5;

function formatTick(ms, windowMs) {
  const seconds = ms / 1000;
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  const digits = windowMs < 10000 ? 1 : 0;
  const secondsText = (Math.floor((seconds % 60) * 10 ** digits) / 10 ** digits)
    .toFixed(digits)
    .padStart(digits ? 4 : 2, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${secondsText}` : `${minutes}:${secondsText}`;
}

function enableZoom(chart) {
  const width = chart.querySelector(".lane svg").viewBox.baseVal.width;
  let totalMs = Number(chart.dataset.ms);
  let [from, span] = [0, 1];

  function setWindow(start, length) {
    span = Math.min(1, Math.max(MIN_SPAN, length));
    from = Math.min(1 - span, Math.max(0, start));
    for (const bar of chart.querySelectorAll(".lane svg")) {
      bar.setAttribute("viewBox", `${from * width} 0 ${span * width} 2`);
    }
    const times = Array.from(
      { length: TICK_COUNT },
      (_, index) => (from + (span * index) / (TICK_COUNT - 1)) * totalMs,
    );
    chart
      .querySelector(".ruler")
      .replaceChildren(
        ...times.map((ms) =>
          Object.assign(document.createElement("span"), { textContent: formatTick(ms, span * totalMs) }),
        ),
      );
    const url = new URL(location);
    if (span < 1) url.searchParams.set("zoom", `${from.toFixed(4)}-${(from + span).toFixed(4)}`);
    else url.searchParams.delete("zoom");
    history.replaceState(null, "", url);
  }

  const zoomActions = {
    in: () => setWindow(from + span / 4, span / 2),
    out: () => setWindow(from - span / 2, span * 2),
    earlier: () => setWindow(from - span / 2, span),
    later: () => setWindow(from + span / 2, span),
    all: () => setWindow(0, 1),
  };
  document.addEventListener("click", ({ target }) => zoomActions[target.dataset.zoom]?.());

  chart.addEventListener("pointerdown", (startEvent) => {
    if (!startEvent.target.closest(".track") || startEvent.button || startEvent.pointerType === "touch") return;
    startEvent.preventDefault();
    const band = chart.querySelector(".band");
    const rulerBox = chart.querySelector(".ruler").getBoundingClientRect();
    const getDragRange = (event) =>
      [startEvent, event]
        .map(({ clientX }) => Math.min(1, Math.max(0, (clientX - rulerBox.left) / rulerBox.width)))
        .sort((a, b) => a - b);
    const dragController = new AbortController();
    const updateDrag = (event) => {
      const [left, right] = getDragRange(event);
      band.style.left = `${rulerBox.left - chart.getBoundingClientRect().left + left * rulerBox.width}px`;
      band.style.height = `${chart.scrollHeight}px`;
      band.style.width = `${(right - left) * rulerBox.width}px`;
    };
    const endDrag = (event) => {
      dragController.abort();
      band.style.width = "0";
      const [left, right] = getDragRange(event);
      if (right - left > 0.01) setWindow(from + left * span, (right - left) * span);
    };
    addEventListener("pointermove", updateDrag, dragController);
    addEventListener("pointerup", endDrag, dragController);
  });

  // A zoomed window keeps its times while the axis grows.
  document.addEventListener("report:updated", () => {
    const ratio = totalMs / Number(chart.dataset.ms) || 1;
    totalMs = Number(chart.dataset.ms);
    if (span < 1) setWindow(from * ratio, span * ratio);
    else setWindow(0, 1);
  });

  const [start, end] = (new URL(location).searchParams.get("zoom") ?? "").split("-").map(Number);
  setWindow(start || 0, end - start || 1);
}

let zoomableChart = null;

// The first bar may arrive with a live update.
function initializeChart() {
  const chart = document.querySelector("#waterfall:has(.lane svg)");
  if (!chart || chart === zoomableChart) return;
  zoomableChart = chart;
  enableZoom(chart);
}

document.addEventListener("report:updated", initializeChart);
initializeChart();
