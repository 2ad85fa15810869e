"""Keeps the notifications that each route has yet to deliver.

It does no I/O and reads no clock: the notifier stores it and passes in the time.
"""

from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, replace
from math import inf
from typing import Any, Literal

from stepwatch.findings.alerts import Alert
from stepwatch.instant import Instant
from stepwatch.monitor import Monitor
from stepwatch.outputs.verdict import verdict
from stepwatch.views import AlertsView, RunView

MAX_NOTIFICATIONS = 5000  # it bounds memory and the state file while a route is down; the oldest are dropped
ROUNDING_SECONDS = 0.001  # an alert's start time may drift by this much when the wall clock is stepped
NEXT_BAR_SECONDS = 600.0  # a job that is still alive after its last step may start another progress bar within this
REMEMBER_FINISHED = 86_400.0  # seconds for which a finish is remembered, even if its run is no longer kept

# An alert that is `resolved` ended because things got better. One that `lapsed` ran out, or ended with its run.
Event = Literal["began", "resolved", "lapsed", "finished"]


@dataclass(frozen=True)
class Notification:
    """One entry of the journal: an alert began or ended, or a run finished. Its field names are stored."""

    number: int
    event: Event
    alert: Alert  # for `finished`, just the run's labels and a summary
    at: float
    is_implied: bool = False  # another alert of the run explains this one, so no message is sent for it


class Outbox:
    """One journal of notifications for all routes, and each route's cursor in it."""

    def __init__(self, monitor: Monitor, saved: dict[str, Any], now: Instant) -> None:
        self._monitor = monitor
        self._journal = [
            Notification(**{**item, "alert": Alert.from_saved(item["alert"])}) for item in saved.get("news", [])
        ]
        self._next: int = saved.get("next", 0)
        self._cursors: dict[str, int] = saved.get("places", {})  # by route key, the number to deliver next
        self._open: dict[str, float] = saved.get("open", {})  # start times of the alerts that have begun
        # The open alerts that another finding implies. The value is true once that finding has been published.
        self._implied: dict[str, bool] = saved.get("implied", {})
        self._finished: dict[str, float] = saved.get("finished", {})  # when each run was seen to finish
        self._finishes_since: float | None = saved.get("finishes_since")  # when notify_finished was turned on
        self._wall_offset = now.wall_offset
        self.has_changed = False

    def to_save(self) -> dict[str, Any]:
        """The outbox as the state file holds it. Its keys must stay readable by later releases."""
        self.has_changed = False
        return {
            "news": [asdict(item) for item in self._journal],
            "next": self._next,
            "places": self._cursors,
            "open": self._open,
            "implied": self._implied,
            "finished": self._finished,
            "finishes_since": self._finishes_since,
        }

    def set_routes(self, keys: Collection[str]) -> None:
        """Gives each route a cursor."""
        # A route that replaces another takes over its backlog, so that correcting a wrong URL loses nothing.
        start = min((cursor for key, cursor in self._cursors.items() if key not in keys), default=self._next)
        if keys:
            self._cursors = {key: self._cursors.get(key, start) for key in keys}
            self._trim()

    def pending(self, key: str) -> list[Notification]:
        return self._journal[max(0, len(self._journal) - (self._next - self._cursors.get(key, self._next))) :]

    def acknowledge(self, key: str, delivered: list[Notification]) -> None:
        """Moves the route's cursor past these notifications."""
        if delivered and key in self._cursors:
            self._cursors[key] = delivered[-1].number + 1
            self._trim()

    def tick(self, now: Instant, is_last: bool = False) -> None:
        """Journals what has happened since the last call. `is_last` is for the exit, when nothing can wait longer."""
        self._follow_wall_clock(now)
        alerts = self._monitor.alerts(now)
        for event, alert in [
            *self._beginnings(alerts, now),
            *self._endings(alerts, now),
            *self._finishes(now, is_last),
        ]:
            self._journal.append(Notification(self._next, event, alert, now.wall, alert.id in self._implied))
            if alert.ends_at is not None:
                self._implied.pop(alert.id, None)
            self._next += 1
            self.has_changed = True
        for _ in self._journal[:-MAX_NOTIFICATIONS]:
            self._monitor.error_counters.drop(
                "notifications", f"more than {MAX_NOTIFICATIONS:,} notifications are waiting"
            )
        del self._journal[:-MAX_NOTIFICATIONS]

    def _trim(self) -> None:
        """Drops the notifications that every route has acknowledged."""
        needed = min(self._cursors.values())
        self._journal = [item for item in self._journal if item.number >= needed]
        self.has_changed = True

    def _follow_wall_clock(self, now: Instant) -> None:
        """Shifts every time kept here when the wall clock has been stepped."""
        # These are wall times, because they are stored. So they must move with that clock, as the alerts' times do.
        if not (step := now.wall_offset - self._wall_offset):
            return
        self._wall_offset, self.has_changed = now.wall_offset, True
        self._journal = [replace(item, alert=item.alert.shifted(step), at=item.at + step) for item in self._journal]
        self._open = {key: began + step for key, began in self._open.items()}
        self._finished = {name: at + step for name, at in self._finished.items()}
        self._finishes_since = self._finishes_since and self._finishes_since + step

    def _beginnings(self, alerts: AlertsView, now: Instant) -> Iterator[tuple[Event, Alert]]:
        for alert in alerts.firing:
            is_new = alert.notifies and abs(self._open.get(alert.id, inf) - alert.starts_at) > ROUNDING_SECONDS
            if (is_new and alert.labels["kind"] == "data_bound") or self._implied.get(alert.id) is False:
                is_new |= not self._note_if_implied(alert, now)
            if is_new:
                self._open[alert.id] = alert.starts_at
                yield "began", alert

    def _note_if_implied(self, alert: Alert, now: Instant) -> bool:
        """Records and returns whether another finding of the run explains this data_bound alert."""
        # A slow loader or a straggler also makes a run data-bound. Its finding may settle a little later, or never.
        if not (run := self._monitor.run(alert.labels["run"], now)):
            return alert.id in self._implied  # its log is still to be read again
        others = [
            finding
            for finding in run.findings
            if finding.active and finding.severity != "info"
            if finding.kind == "straggler" or (finding.kind == "slowdown" and finding.details.get("cause") == "data")
        ]
        if not others:
            self._implied.pop(alert.id, None)
            return False
        self._implied[alert.id] = any(finding.is_published for finding in others)
        self.has_changed |= self._implied[alert.id]
        return True

    def _endings(self, alerts: AlertsView, now: Instant) -> Iterator[tuple[Event, Alert]]:
        if not (ended := self._open.keys() - {alert.id for alert in alerts.firing}):
            return
        self._open = {key: began for key, began in self._open.items() if key not in ended}
        self.has_changed = True
        for alert in {alert.id: alert for alert in alerts.resolved if alert.id in ended}.values():
            yield "resolved" if self._has_recovered(alert, now) else "lapsed", alert

    def _has_recovered(self, alert: Alert, now: Instant) -> bool:
        """Whether the alert ended because the trouble is over."""
        # An end alone does not show that: a slowdown also ends when its run dies, and a silence when it turns out to be
        # a hang.
        labels = alert.labels
        # The machine's failure is withdrawn when it turns out to be a run's.
        if alert.holds_until is not None and not (alert.is_withdrawn and "run" in labels):
            return False
        if "run" in labels:
            run = self._monitor.run(labels["run"], now)
            return run is not None and run.state in ("running", "finished") and labels["kind"] not in run.active_kinds
        of_its_gpu = [f for f in self._monitor.machine(now).findings if f.details.get("uuid") == labels.get("uuid")]
        return not any(finding.active and finding.kind == labels["kind"] for finding in of_its_gpu)

    def _finishes(self, instant: Instant, is_last: bool) -> Iterator[tuple[Event, Alert]]:
        """Yields one event for each run that has newly finished, if notify_finished is on."""
        settings, now = self._monitor.settings, instant.wall
        if settings.notify_finished != (self._finishes_since is not None):
            self._finishes_since, self._finished = now if settings.notify_finished else None, {}
            self.has_changed = True
        if self._finishes_since is None:
            return
        finished = {name: at for name, at in self._finished.items() if now < at + REMEMBER_FINISHED}
        # Only a run that may have changed is looked at whole, since this is done every second.
        for name, state in self._monitor.run_states().items():
            was_told = name in self._finished
            run = self._monitor.run(name, instant) if state == ("running" if was_told else "finished") else None
            if was_told and run and run.history_complete:
                finished.pop(name, None)  # it was started again
            elif was_told:
                finished[name] = self._finished[name]
            elif run and now >= self._believed_finished_at(run, is_last):
                finished[run.name] = now
                if run.written_at >= max(self._finishes_since, now - settings.alerts.failure_hold):
                    labels = {"run": run.name, "site": settings.site, **run.labels}
                    loss = "" if run.loss is None else f" The last loss was {run.loss:.4g}."
                    yield "finished", Alert("", labels, run.written_at, verdict(run) + loss)
        self.has_changed |= finished != self._finished
        self._finished = finished

    def _believed_finished_at(self, run: RunView, is_last: bool) -> float:
        """The time from which a run that looks finished may be announced as finished."""
        # Saving the last checkpoint may still fail, and a progress bar that is full may be only one epoch's.
        settings = self._monitor.settings
        if not run.said_finished and run.has_processes and not (is_last and settings.workload):
            return run.alive_at + NEXT_BAR_SECONDS
        return 0.0 if is_last else run.alive_at + settings.alerts.failure_settle
