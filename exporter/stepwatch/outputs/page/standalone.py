"""The status page as one file, for `check --html`."""

from stepwatch.outputs.page.render import render
from stepwatch.outputs.page.triage import listing, triage
from stepwatch.views import Snapshot

DETAILED = 50  # runs with charts, those in trouble first; it keeps the file small enough to mail


def standalone_page(snapshot: Snapshot) -> str:
    cases = triage(snapshot.runs)
    return render(
        "standalone.html",
        snapshot,
        is_live=False,
        quotes=True,
        cases=cases,
        listing=listing(cases, rows=len(cases) or 1),
        anchors={case.run.name: f"run-{number}" for number, case in enumerate(cases[:DETAILED], 1)},
    )
