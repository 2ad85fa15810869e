"""The routes of the status page."""

from collections.abc import Callable
from typing import Any

from aiohttp import web

from stepwatch import clock
from stepwatch.monitor import Monitor
from stepwatch.outputs.metrics.own import Health
from stepwatch.outputs.page.attention import by_urgency, entry_of, listing
from stepwatch.outputs.page.render import render, security_policy
from stepwatch.outputs.server import may_quote
from stepwatch.text.quoting import printable
from stepwatch.views import Snapshot

MAX_QUERY = 200  # characters; it bounds the work of filtering
MAX_PAGE_DIGITS = 9  # int() is slow on a very long number, or refuses it
SUGGESTIONS = 5  # similar names that are offered when a run is not found


def page_routes(monitor: Monitor, health: Callable[[], Health]) -> list[web.AbstractRouteDef]:
    def page(request: web.Request, snapshot: Snapshot, template: str, status: int = 200, **values: Any) -> web.Response:
        text = render(template, snapshot, is_live=True, quotes=may_quote(request), health=health(), **values)
        headers = {
            "Content-Type": "text/html; charset=utf-8",
            "Content-Security-Policy": f"{security_policy()}; frame-ancestors 'self'",
            "Cache-Control": "no-store",
            "Referrer-Policy": "no-referrer",
            "X-Content-Type-Options": "nosniff",
        }
        return web.Response(body=text.encode(errors="replace"), status=status, headers=headers)

    async def overview(request: web.Request) -> web.Response:
        snapshot = monitor.snapshot(clock.now())
        entries, query = by_urgency(snapshot.runs), printable(request.query.get("q", "")[:MAX_QUERY]).strip()
        number = request.query.get("page", "")[:MAX_PAGE_DIGITS]
        shown = listing(entries, query, int(number) if number.isdecimal() else 1)
        return page(request, snapshot, "overview.html", entries=entries, query=query, listing=shown)

    async def run(request: web.Request) -> web.Response:
        if not (name := request.query.get("name")):
            raise web.HTTPFound("./")
        snapshot = monitor.snapshot(clock.now())
        runs = {run.name: run for run in snapshot.runs}
        if name in runs:
            return page(request, snapshot, "run.html", entry=entry_of(runs[name]))
        # A failure's alert outlives its run, and the link in it must still explain it.
        alerts = [*snapshot.alerts.firing, *snapshot.alerts.resolved]
        return page(
            request,
            snapshot,
            "missing.html",
            status=404,
            name=printable(name),
            alerts=[alert for alert in alerts if alert.labels.get("run") == name],
            similar=[other for other in runs if name in other or other in name][:SUGGESTIONS],
        )

    return [web.get("/", overview), web.get("/run", run)]
