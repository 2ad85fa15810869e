// Keeps a served page current, and says so when it cannot. The page is whole without any script.

const EVERY = 4000; // milliseconds
const PATIENCE = 10000; // for an answer
const pulse = document.getElementById("pulse");
const staleNotice = document.getElementById("stale");
let answeredAt = new Date();
let pageTitle = document.title;

function showPulse(isLive) {
  const notice = isLive ? "" : `This page is out of date. stepwatch has not answered since ${answeredAt.toLocaleString()}.`;
  if (staleNotice.textContent !== notice) staleNotice.textContent = notice;
  pulse.className = `state ${isLive ? "good" : "critical"}`;
  pulse.textContent = isLive ? "live" : "no answer";
  document.body.classList.toggle("stale", !isLive);
  document.title = isLive ? pageTitle : `Out of date: ${pageTitle}`;
}

// Null if there is no answer, or if it is an error page or a proxy's.
async function fetchPage() {
  try {
    // Not location.href, which may hold a password, and fetch refuses those.
    const response = await fetch(location.origin + location.pathname + location.search, { signal: AbortSignal.timeout(PATIENCE) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    return page.getElementById("pulse") ? page : null;
  } catch {
    return null;
  }
}

async function update() {
  const page = await fetchPage();
  if (page) {
    const restorePlace = rememberPlace();
    morph(document.querySelector("main"), page.querySelector("main"));
    restorePlace();
    [answeredAt, pageTitle] = [new Date(), page.title];
  }
  showPulse(page !== null);
  refreshReading();
}

async function keepCurrent() {
  for (showPulse(true); ; ) {
    await new Promise((resolve) => setTimeout(resolve, EVERY));
    // A tab that nobody looks at costs the daemon nothing.
    if (document.hidden) await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    await update().catch((error) => (showPulse(false), console.error(error)));
  }
}

if (pulse) keepCurrent();
