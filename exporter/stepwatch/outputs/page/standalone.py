"""The status page as one file, for `check --html`."""

from stepwatch.outputs.page.attention import by_urgency, listing
from stepwatch.outputs.page.render import render
from stepwatch.views import Snapshot

MAX_DETAILED = 50  # runs with charts, those in trouble first; it keeps the file small enough to mail


def standalone_page(snapshot: Snapshot) -> str:
    entries = by_urgency(snapshot.runs)
    return render(
        "standalone.html",
        snapshot,
        is_live=False,
        quotes=True,
        entries=entries,
        listing=listing(entries, rows=len(entries) or 1),
        anchors={entry.run.name: f"run-{number}" for number, entry in enumerate(entries[:MAX_DETAILED], 1)},
    )
