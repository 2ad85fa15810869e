"""Turns a template into the answer to a request, with the headers that every page needs."""

from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import web

from stepwatch import clock
from stepwatch.errors import UserError
from stepwatch.monitor import Monitor
from stepwatch.outputs.metrics.own import Health
from stepwatch.outputs.page.assets import security_policy
from stepwatch.outputs.page.past import PastRuns
from stepwatch.outputs.page.render import render
from stepwatch.outputs.server import may_quote
from stepwatch.past_runs.reader import HistoryReader
from stepwatch.views import Snapshot


class Pages:
    """What the routes of the page share."""

    def __init__(self, monitor: Monitor, health: Callable[[], Health], history: HistoryReader) -> None:
        self._monitor, self._health = monitor, health
        self.past = PastRuns(history)

    def route(self, path: str, view: Callable[["Pages", web.Request], Awaitable[web.Response]]) -> web.RouteDef:
        """If the view cannot read the history, the answer is a page that says why."""

        async def handle(request: web.Request) -> web.Response:
            try:
                return await view(self, request)
            except UserError as error:
                return self.respond(request, self.snapshot(), "unavailable.html", status=503, reason=str(error))

        return web.get(path, handle)

    @property
    def is_ready(self) -> bool:
        return self._health().is_ready

    def snapshot(self) -> Snapshot:
        return self._monitor.snapshot(clock.now())

    def respond(
        self, request: web.Request, snapshot: Snapshot, template: str, status: int = 200, **values: Any
    ) -> web.Response:
        text = render(template, snapshot, is_live=True, quotes=may_quote(request), health=self._health(), **values)
        headers = {
            "Content-Type": "text/html; charset=utf-8",
            "Content-Security-Policy": f"{security_policy()}; frame-ancestors 'self'",
            "Cache-Control": "no-store",
            "Referrer-Policy": "no-referrer",
            "X-Content-Type-Options": "nosniff",
        }
        return web.Response(body=text.encode(errors="replace"), status=status, headers=headers)
