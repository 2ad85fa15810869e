"use strict";
// The page is whole without this script. It keeps the page current, and reads values off the charts.

const EVERY = 4000; // milliseconds
const pulse = document.getElementById("pulse");
const reading = document.getElementById("reading");
let answeredAt = new Date();

// Changes only what differs, so that focus, selected text and unfolded details survive an update.
function morph(old, fresh) {
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const olds = [...old.childNodes];
  const freshes = [...fresh.childNodes];
  freshes.forEach((node, index) => (olds[index] ? morph(olds[index], node) : old.append(node)));
  olds.slice(freshes.length).forEach((node) => node.remove());
}

function say(tone, text) {
  pulse.className = `state ${tone}`;
  if (pulse.textContent !== text) pulse.textContent = text;
  document.body.classList.toggle("stale", tone !== "good");
}

async function update() {
  try {
    // Not location.href, which may hold a password, and fetch refuses those.
    const response = await fetch(location.origin + location.pathname + location.search, {
      signal: AbortSignal.timeout(10000),
    });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (!page.getElementById("pulse")) throw new Error("an error page, or a proxy's");
    morph(document.querySelector("main"), page.querySelector("main"));
    document.title = page.title;
    answeredAt = new Date();
    say("good", "live");
  } catch {
    say("critical", `no answer since ${answeredAt.toLocaleTimeString()}`);
  }
}

async function keepCurrent() {
  for (say("good", "live"); ; ) {
    await new Promise((resolve) => setTimeout(resolve, EVERY));
    // A tab that nobody looks at costs the daemon nothing.
    if (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    await update();
  }
}

function showReading(event) {
  const chart = event.target.closest?.("[data-readings]");
  reading.hidden = !chart;
  if (!chart) return;
  const box = chart.parentElement.getBoundingClientRect();
  const distance = ([at]) => Math.abs(box.left + (box.width * at) / 100 - event.clientX);
  const [at, text] = JSON.parse(chart.dataset.readings).reduce((a, b) => (distance(b) < distance(a) ? b : a));
  reading.dataset.text = text;
  reading.className = at > 50 ? "leftwards" : "";
  reading.style.left = `${scrollX + box.left + (box.width * at) / 100}px`;
  reading.style.top = `${scrollY + box.top}px`;
  reading.style.height = `${box.height}px`;
}

addEventListener("pointermove", showReading);
addEventListener("pointerdown", showReading);
if (pulse) keepCurrent();
