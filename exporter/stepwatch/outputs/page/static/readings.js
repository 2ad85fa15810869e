// Reads values off the charts, under the pointer or by the arrow keys. Each chart lists its [x, text, y] in percent.

const KEY_MOVES = { ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity };
const HEIGHT_WEIGHT = 0.1; // of the pointer's distance across; height only tells apart two lines at the same x
const reading = document.getElementById("reading");
let shown = null; // the chart, and the index of its reading

const readingsOf = (chart) => JSON.parse(chart.dataset.readings);

function showReading(chart, wantedIndex) {
  reading.hidden = !chart?.isConnected;
  if (reading.hidden) return void (shown = null);
  const readings = readingsOf(chart);
  shown = { chart, index: Math.min(Math.max(wantedIndex, 0), readings.length - 1) };
  const [x, text] = readings[shown.index];
  const box = chart.getBoundingClientRect();
  const left = box.left + (box.width * x) / 100;
  reading.style.left = `${scrollX + left}px`;
  reading.style.top = `${scrollY + box.top}px`;
  reading.style.height = `${box.height}px`;
  const label = reading.firstElementChild;
  if (label.textContent !== text) label.textContent = text;
  const centred = left - label.offsetWidth / 2;
  label.style.left = `${Math.max(Math.min(centred, document.documentElement.clientWidth - label.offsetWidth - 8), 8) - left}px`;
}

// Call when the page has changed, since the chart may have moved or gone.
function refreshReading() {
  if (shown) showReading(shown.chart, shown.index);
}

function readAtPointer(event) {
  const chart = event.target.closest?.("[data-readings]");
  if (!chart) return shown?.chart.matches(":focus-visible") || showReading(null);
  const box = chart.getBoundingClientRect();
  const [atX, atY] = [(100 * (event.clientX - box.left)) / box.width, (100 * (event.clientY - box.top)) / box.height];
  const distances = readingsOf(chart).map(([x, , y]) => Math.abs(x - atX) + HEIGHT_WEIGHT * Math.abs((y ?? atY) - atY));
  showReading(chart, distances.indexOf(Math.min(...distances)));
}

addEventListener("pointermove", readAtPointer);
addEventListener("pointerdown", readAtPointer);
addEventListener("resize", refreshReading);
addEventListener("focusin", ({ target }) => target.matches("[data-readings]:focus-visible") && showReading(target, Infinity));
addEventListener("focusout", ({ target }) => target === shown?.chart && showReading(null));
addEventListener("keydown", (event) => {
  const chart = event.target;
  if (!chart.matches("[data-readings]") || event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === "Escape") showReading(null);
  if (!(event.key in KEY_MOVES)) return;
  event.preventDefault();
  showReading(chart, (shown?.chart === chart ? shown.index : readingsOf(chart).length) + KEY_MOVES[event.key]);
});
