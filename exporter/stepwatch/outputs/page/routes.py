"""The routes of the status page."""

from collections.abc import Callable

from aiohttp import web

from stepwatch.monitor import Monitor
from stepwatch.outputs.metrics.own import Health
from stepwatch.outputs.page.attention import by_urgency, entry_of, listing
from stepwatch.outputs.page.responses import Pages
from stepwatch.text.quoting import printable

MAX_QUERY = 200  # characters; it bounds the work of filtering
MAX_PAGE_DIGITS = 9  # int() is slow on a very long number, or refuses it
SUGGESTIONS = 5  # similar names that are offered when a run is not found


def page_routes(monitor: Monitor, health: Callable[[], Health]) -> list[web.AbstractRouteDef]:
    pages = Pages(monitor, health)

    async def overview(request: web.Request) -> web.Response:
        snapshot = pages.snapshot()
        entries, query = by_urgency(snapshot.runs), printable(request.query.get("q", "")[:MAX_QUERY]).strip()
        number = request.query.get("page", "")[:MAX_PAGE_DIGITS]
        shown = listing(entries, query, int(number) if number.isdecimal() else 1)
        return pages.respond(request, snapshot, "overview.html", entries=entries, query=query, listing=shown)

    async def run(request: web.Request) -> web.Response:
        if not (name := request.query.get("name")):
            raise web.HTTPFound("./")
        snapshot = pages.snapshot()
        runs = {run.name: run for run in snapshot.runs}
        if name in runs:
            return pages.respond(request, snapshot, "run.html", entry=entry_of(runs[name]))
        # A failure's alert outlives its run, and the link in it must still explain it.
        alerts = [*snapshot.alerts.firing, *snapshot.alerts.resolved]
        return pages.respond(
            request,
            snapshot,
            "missing.html",
            status=404,
            name=printable(name),
            alerts=[alert for alert in alerts if alert.labels.get("run") == name],
            similar=[other for other in runs if name in other or other in name][:SUGGESTIONS],
        )

    return [web.get("/", overview), web.get("/run", run)]
