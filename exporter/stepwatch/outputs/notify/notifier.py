"""Delivers the alerts that the core publishes. Each route goes at its own pace, so one that hangs delays no other."""

import asyncio
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from stepwatch import clock
from stepwatch.instant import Instant
from stepwatch.metric import Family
from stepwatch.monitor import Monitor
from stepwatch.outputs.notify import metrics
from stepwatch.outputs.notify.addresses import sender_of
from stepwatch.outputs.notify.outbox import News, Outbox
from stepwatch.outputs.notify.route import Parcel, Route, Undelivered
from stepwatch.service import Service
from stepwatch.state import Store
from stepwatch.threads import in_thread

log = logging.getLogger(__name__)

# A failed route is tried again after a fifth of the time for which it has been failing, within these bounds.
SHORTEST_PAUSE, LONGEST_PAUSE = 2.0, 120.0
SAVE_SECONDS = 1.0  # the longest that a slow disk may hold up a notification
CLOSE_SECONDS = 2.7
LAST_PAUSES = (0.0, 0.5)  # before the attempts that are made at exit


@dataclass(eq=False)
class Courier:
    """A route, and how it is doing."""

    route: Route
    attempt: asyncio.Task[None] | None = None
    tried_at: float = 0.0
    failing_since: float | None = None
    is_up: bool = True
    sent: int = 0
    failures: int = 0

    def is_free(self, now: float) -> bool:
        if self.attempt:
            return False
        if self.failing_since is None:
            return True
        pause = min(max((self.tried_at - self.failing_since) / 5, SHORTEST_PAUSE), LONGEST_PAUSE)
        return now - self.tried_at >= pause


class Notifier(Service):
    def __init__(self, monitor: Monitor, store: Store, routes: list[Route]) -> None:
        self._monitor, self._store = monitor, store
        self.url = ""  # of this daemon, once it listens
        self._outbox = Outbox(monitor, store.get("outbox", {}))
        self._couriers: dict[str, Courier] = {}
        self.set_routes(routes)

    def set_routes(self, routes: list[Route]) -> None:
        couriers = {}
        for route in routes:
            courier = couriers[route.key] = self._couriers.get(route.key) or Courier(route)
            courier.route.name = route.name
        self._couriers = couriers
        self._outbox.set_routes(couriers)

    def tick(self, now: Instant) -> None:
        """Call after each of the monitor's ticks."""
        self._take_news(now)
        for courier in self._couriers.values():
            if courier.is_free(now.monotonic):
                self._dispatch(courier, now)

    def metrics(self) -> Iterator[Family]:
        couriers = [((courier.route.name,), courier) for courier in self._couriers.values()]
        yield metrics.UP, [(name, courier.is_up) for name, courier in couriers]
        yield metrics.PENDING, [(name, len(self._waiting(courier))) for name, courier in couriers]
        yield metrics.SENT, [(name, courier.sent) for name, courier in couriers]
        yield metrics.FAILURES, [(name, courier.failures) for name, courier in couriers]

    async def close(self) -> None:
        self._take_news(clock.now(), is_last=True)
        if flushes := [asyncio.create_task(self._flush(courier)) for courier in self._couriers.values()]:
            await asyncio.wait(flushes, timeout=CLOSE_SECONDS)
        for courier in self._couriers.values():
            if waiting := self._waiting(courier):
                log.warning("notifications kept for the next start: %d for %s", len(waiting), courier.route.name)

    async def _flush(self, courier: Courier) -> None:
        """Nothing waits for its turn any longer."""
        for pause in LAST_PAUSES:
            if courier.attempt:
                await courier.attempt
            if not self._waiting(courier):
                return
            await asyncio.sleep(pause)
            self._dispatch(courier, clock.now(), at_once=True)
        if courier.attempt:
            await courier.attempt

    def _take_news(self, now: Instant, is_last: bool = False) -> None:
        if self._couriers:
            self._outbox.tick(now, is_last)
            self._save()

    def _waiting(self, courier: Courier) -> list[News]:
        return courier.route.concerns(self._outbox.pending(courier.route.key))

    def _dispatch(self, courier: Courier, now: Instant, at_once: bool = False) -> None:
        monitor, route = self._monitor, courier.route
        pending = self._outbox.pending(route.key)
        news = route.concerns(pending)
        alerts = monitor.alerts(now)
        if at_once or route.is_due(news, alerts, now):
            sender = sender_of(monitor.settings, self.url, monitor.is_simulated)
            parcel = route.pack(news, alerts, sender, now)
            courier.tried_at = now.monotonic
            courier.attempt = asyncio.create_task(self._deliver(courier, parcel, pending, news, now))
        elif not news:
            self._outbox.acknowledge(route.key, pending)

    async def _deliver(
        self, courier: Courier, parcel: Parcel, pending: list[News], news: list[News], packed_at: Instant
    ) -> None:
        route = courier.route
        # What is sent is stored first, so that a restart neither loses nor repeats it.
        await in_thread(partial(self._store.wait_until_saved, SAVE_SECONDS), "notify")
        error = await send(parcel)
        if error:
            courier.failures += 1
            if courier.is_up:
                outlook = "giving this one up" if error.is_final else "will keep trying"
                log.warning("cannot notify by %s: %s; %s", route.name, error, outlook)
        else:
            courier.sent += 1
            if not courier.is_up:
                log.info("notifying by %s works again", route.name)
        courier.attempt, courier.is_up = None, not error
        if error and not error.is_final:
            courier.failing_since = courier.failing_since or courier.tried_at
            return
        if error:
            self._monitor.error_counters.drop("notifications", f"{route.name} refused a notification")
        courier.failing_since = None
        route.note_delivery(news, packed_at)
        self._outbox.acknowledge(route.key, pending)
        self._save()

    def _save(self) -> None:
        if self._outbox.has_changed:
            self._store.put(outbox=self._outbox.to_save())


async def send(parcel: Parcel) -> Undelivered | None:
    try:
        await in_thread(parcel, "notify")
    except Undelivered as error:
        return error
    except Exception as error:  # its text may hold the URL
        return Undelivered(f"an unexpected {type(error).__name__}")
    return None
