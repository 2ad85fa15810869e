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
from stepwatch.outputs.notify.addresses import daemon_info
from stepwatch.outputs.notify.outbox import Notification, Outbox
from stepwatch.outputs.notify.route import Route, SendCall, Undelivered
from stepwatch.service import Service
from stepwatch.state import Store
from stepwatch.threads import in_thread

log = logging.getLogger(__name__)

# A failed route is retried after the time for which it has been failing, divided by this, so that retries thin out.
BACKOFF_DIVISOR = 5
SHORTEST_PAUSE, LONGEST_PAUSE = 2.0, 120.0  # seconds; the bounds of that pause
SAVE_SECONDS = 1.0  # the longest that a slow disk may hold up a notification
CLOSE_SECONDS = 2.7  # for deliveries at exit; it is just under the time that the daemon gives its services to close
LAST_PAUSES = (0.0, 0.5)  # seconds before each of the attempts that are made at exit


@dataclass(eq=False)
class RouteState:
    """A route, with its delivery in progress and its record of successes and failures."""

    route: Route
    attempt: asyncio.Task[None] | None = None
    tried_at: float = 0.0
    failing_since: float | None = None
    is_up: bool = True
    sent: int = 0
    failures: int = 0

    def may_attempt(self, now: float) -> bool:
        """Whether no delivery is in progress, and the pause after a failure is over."""
        if self.attempt:
            return False
        if self.failing_since is None:
            return True
        pause = min(max((self.tried_at - self.failing_since) / BACKOFF_DIVISOR, SHORTEST_PAUSE), LONGEST_PAUSE)
        return now - self.tried_at >= pause


class Notifier(Service):
    """Moves notifications from the outbox to the routes, and retries the deliveries that fail."""

    def __init__(self, monitor: Monitor, store: Store, routes: list[Route], now: Instant) -> None:
        self._monitor, self._store = monitor, store
        self.url = ""  # of this daemon, once it listens
        self._outbox = Outbox(monitor, store.get("outbox", {}), now)
        self._states: dict[str, RouteState] = {}
        self.set_routes(routes)

    def set_routes(self, routes: list[Route]) -> None:
        """Replaces the routes. One whose URL is unchanged keeps its state."""
        states = {}
        for route in routes:
            state = states[route.key] = self._states.get(route.key) or RouteState(route)
            state.route.name = route.name
        self._states = states
        self._outbox.set_routes(states)

    def tick(self, now: Instant) -> None:
        """Collects new notifications and starts the deliveries that are due. Call it after each monitor tick."""
        self._update_outbox(now)
        for state in self._states.values():
            if state.may_attempt(now.monotonic):
                self._dispatch(state, now)

    def metrics(self) -> Iterator[Family]:
        states = [((state.route.name,), state) for state in self._states.values()]
        yield metrics.UP, [(name, state.is_up) for name, state in states]
        yield metrics.PENDING, [(name, len(self._waiting(state))) for name, state in states]
        yield metrics.SENT, [(name, state.sent) for name, state in states]
        yield metrics.FAILURES, [(name, state.failures) for name, state in states]

    async def close(self) -> None:
        self._update_outbox(clock.now(), is_last=True)
        if flushes := [asyncio.create_task(self._flush(state)) for state in self._states.values()]:
            await asyncio.wait(flushes, timeout=CLOSE_SECONDS)
        for state in self._states.values():
            if waiting := self._waiting(state):
                log.warning("notifications kept for the next start: %d for %s", len(waiting), state.route.name)

    async def _flush(self, state: RouteState) -> None:
        """Makes the last attempts at exit, ignoring the route's rate limit and its pause after a failure."""
        for pause in LAST_PAUSES:
            if state.attempt:
                await state.attempt
            if not self._waiting(state):
                return
            await asyncio.sleep(pause)
            self._dispatch(state, clock.now(), at_once=True)
        if state.attempt:
            await state.attempt

    def _update_outbox(self, now: Instant, is_last: bool = False) -> None:
        if self._states:
            self._outbox.tick(now, is_last)
            self._save()

    def _waiting(self, state: RouteState) -> list[Notification]:
        return state.route.select(self._outbox.pending(state.route.key))

    def _dispatch(self, state: RouteState, now: Instant, at_once: bool = False) -> None:
        """Starts a delivery if one is due. If the route wants none of what is pending, acknowledges that instead."""
        monitor, route = self._monitor, state.route
        pending = self._outbox.pending(route.key)
        notifications = route.select(pending)
        alerts = monitor.alerts(now)
        if at_once or route.is_due(notifications, alerts, now):
            daemon = daemon_info(monitor.settings, self.url, monitor.is_simulated)
            send_call = route.prepare(notifications, alerts, daemon, now)
            state.tried_at = now.monotonic
            state.attempt = asyncio.create_task(self._deliver(state, send_call, pending, notifications, now))
        elif not notifications:
            self._outbox.acknowledge(route.key, pending)

    async def _deliver(
        self,
        state: RouteState,
        send_call: SendCall,
        pending: list[Notification],
        notifications: list[Notification],
        prepared_at: Instant,
    ) -> None:
        """Makes one attempt, and acknowledges `pending` unless the attempt is to be repeated."""
        route = state.route
        error = await send(partial(self._send_once_saved, send_call))
        if error:
            state.failures += 1
            if state.is_up:
                outlook = "giving this one up" if error.is_final else "will keep trying"
                log.warning("cannot notify by %s: %s; %s", route.name, error, outlook)
        else:
            state.sent += 1
            if not state.is_up:
                log.info("notifying by %s works again", route.name)
        state.attempt, state.is_up = None, not error
        if error and not error.is_final:
            state.failing_since = state.failing_since or state.tried_at
            return
        if error:
            self._monitor.error_counters.drop("notifications", f"{route.name} refused a notification")
        state.failing_since = None
        route.note_delivery(notifications, prepared_at)
        self._outbox.acknowledge(route.key, pending)
        self._save()

    def _send_once_saved(self, send_call: SendCall) -> None:
        """What is sent is stored first, so that a restart neither loses nor repeats it."""
        self._store.wait_until_saved(SAVE_SECONDS)
        send_call()

    def _save(self) -> None:
        if self._outbox.has_changed:
            self._store.put(outbox=self._outbox.to_save())


async def send(send_call: SendCall) -> Undelivered | None:
    """Runs the call in a thread, and returns its error, or None if it succeeded."""
    try:
        await in_thread(send_call, "notify")
    except Undelivered as error:
        return error
    except Exception as error:  # its text may hold the URL
        return Undelivered(f"an unexpected {type(error).__name__}")
    return None
