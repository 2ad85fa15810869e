"""Wires sources, core and outputs together, and nothing else."""

import asyncio
import logging
import signal
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict

from stepwatch import __version__
from stepwatch.alerts import Alert
from stepwatch.errors import UserError
from stepwatch.monitor import Monitor
from stepwatch.outputs import systemd
from stepwatch.outputs.metrics.exposition import Family
from stepwatch.outputs.metrics.own import Health
from stepwatch.outputs.notify.addresses import routes_of
from stepwatch.outputs.notify.notifier import Notifier
from stepwatch.outputs.server import listen
from stepwatch.outputs.web import routes
from stepwatch.outputs.web_config import load_policy
from stepwatch.service import Service
from stepwatch.settings import Settings
from stepwatch.sources.events import FileEvents
from stepwatch.sources.follower import Follower
from stepwatch.sources.kernel_log import KernelLogSource
from stepwatch.sources.nvml.supervisor import NvmlSource
from stepwatch.sources.polling import Poller
from stepwatch.sources.processes import ProcessSource
from stepwatch.state import Store
from stepwatch.text.quoting import printable

log = logging.getLogger(__name__)

REVIEW_SECONDS = 1.0
SAVE_SECONDS = 60.0  # for what changes all the time: summaries and baselines
RETRY_SECONDS = 3.0  # when the state cannot be saved
DRAIN_SECONDS, CLOSE_SECONDS = 1.0, 3.0  # of the five that SIGTERM allows


class Daemon:
    def __init__(
        self, monitor: Monitor, store: Store, reload: Callable[[], Settings], extra: Sequence[Service] = ()
    ) -> None:
        """`reload` gives the settings anew, for SIGHUP. `extra` services run beside the usual ones."""
        self._monitor, self._store, self._reload_settings = monitor, store, reload
        self._has_reloaded = True
        self._saved: tuple[float, object] = (0.0, None)
        self._follower = Follower(monitor, time.time())
        self._poller = Poller(self._follower)
        self._events = FileEvents(self._follower, self._poller.hurry)
        self._nvml, self._notifier = NvmlSource(monitor), Notifier(monitor, store)
        self._services: list[tuple[str, Service]] = [
            ("processes", ProcessSource(monitor)),
            ("gpus", self._nvml),
            ("gpus", KernelLogSource(monitor, store)),
            ("notifications", self._notifier),
            *(("logs", service) for service in extra),
        ]
        monitor.board.restore([Alert(**fields) for fields in store.get("alerts", [])], time.time())
        monitor.registry.remembered_baselines = store.get("baselines", {})
        monitor.registry.remembered_names = store.get("names", {})

    async def run(self) -> None:
        monitor, stop, loop = self._monitor, asyncio.Event(), asyncio.get_running_loop()
        handlers = {
            signal.SIGTERM: stop.set,
            signal.SIGINT: stop.set,
            signal.SIGHUP: self._reload,
            signal.SIGUSR1: self._nvml.release,
            signal.SIGUSR2: self._nvml.resume,
        }
        for number, handler in handlers.items():
            loop.add_signal_handler(number, handler)
        server, self._notifier.url = await listen(
            routes(monitor, self._health, self._metrics), lambda: monitor.settings.web
        )
        watched = ", ".join(map(printable, monitor.settings.paths)) or "no logs"
        log.info("stepwatch %s is watching %s at %s", __version__, watched, self._notifier.url)
        jobs = [("logs", self._poller.run), ("logs", self._events.run), ("detectors", self._review_regularly)]
        jobs += [(component, service.run) for component, service in self._services]
        tasks = [asyncio.create_task(self._keep_running(component, job)) for component, job in jobs]
        systemd.notify("READY=1")
        await stop.wait()
        systemd.notify("STOPPING=1")
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=0.3)
        await self._shut_down()
        await server.cleanup()

    async def _keep_running(self, component: str, job: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                return await job()
            except Exception:
                self._monitor.error_counters.error(component)
                await asyncio.sleep(1)

    async def _review_regularly(self) -> None:
        watchdog = systemd.watchdog_seconds()
        while True:
            self._review(time.time())
            # Only while the logs are really being polled.
            if watchdog and time.time() - self._poller.polled_at < max(watchdog, 10):
                systemd.notify("WATCHDOG=1")
            await asyncio.sleep(min(REVIEW_SECONDS, watchdog or REVIEW_SECONDS))

    def _review(self, now: float, is_last: bool = False) -> None:
        monitor, board = self._monitor, self._monitor.board
        monitor.review(now, is_last)
        alerts = [*board.firing.values(), *board.resolved]
        outline = [(alert.id, alert.ends_at) for alert in alerts]
        is_due = now > self._saved[0] + (SAVE_SECONDS if self._store.is_saving else RETRY_SECONDS)
        if outline != self._saved[1] or is_due or is_last:
            self._saved = now, outline
            self._store.put("alerts", [asdict(alert) for alert in alerts])
            if self._follower.is_ready:  # until then the runs are not all known
                self._store.put("baselines", monitor.arrival_baselines())
                self._store.put("names", monitor.registry.odd_names())
        self._notifier.review(now)

    async def _shut_down(self) -> None:
        """A sidecar is told to stop just after its job has died, and that failure must still go out."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._poller.drain(), DRAIN_SECONDS)
        self._review(time.time(), is_last=True)
        closing = [asyncio.create_task(service.close()) for _, service in self._services]
        await asyncio.wait(closing, timeout=CLOSE_SECONDS)

    def _reload(self) -> None:
        before = self._monitor.settings
        try:
            settings = self._reload_settings()
            routes_of(settings)  # the files that it names are tried before anything changes
            if settings.web.config_file:
                load_policy(settings.web.config_file)
            self._monitor.configure(settings)
            for _, service in self._services:
                service.reload()
        except UserError as error:
            self._monitor.configure(before)
            self._has_reloaded = False
            log.error("keeping the old configuration: %s", error)
            return
        self._has_reloaded = True
        logging.getLogger("stepwatch").setLevel(settings.log.level.upper())
        if (settings.paths, settings.include, settings.exclude) != (before.paths, before.include, before.exclude):
            self._follower.configure(time.time())
        if (settings.web.listen_address, settings.state_dir) != (before.web.listen_address, before.state_dir):
            log.warning("a new web.listen_address or state_dir takes a restart")
        log.info("reloaded the configuration")

    def _health(self) -> Health:
        follower = self._follower
        return Health(
            is_ready=follower.is_ready,
            files=len(follower.logs),
            bytes_read=follower.bytes_read,
            polled_at=self._poller.polled_at,
            unreadable=follower.failing | dict.fromkeys(self._poller.stuck.values(), "hung"),
            has_events=self._events.is_up,
            is_saving=self._store.is_saving,
            has_reloaded=self._has_reloaded,
        )

    def _metrics(self) -> Iterator[Family]:
        for _, service in self._services:
            yield from service.metrics()
