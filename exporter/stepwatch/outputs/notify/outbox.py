"""What each route has yet to be told. No I/O and no clock: the notifier stores it and says what time it is."""

from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from stepwatch.alerts import Alert
from stepwatch.analyzer import RunAnalyzer
from stepwatch.monitor import Monitor
from stepwatch.outputs.verdict import verdict
from stepwatch.runs.run import Run

MAX_NEWS = 5000
NEXT_BAR = 600.0  # seconds in which a job that lives on after its last step may begin again
REMEMBER_FINISHED = 86_400.0  # seconds, once the run is no longer kept

# An alert that is `resolved` ended because things got better. One that `lapsed` ran out, or ended with its run.
Event = Literal["began", "resolved", "lapsed", "finished"]


@dataclass(frozen=True)
class News:
    number: int
    event: Event
    alert: Alert  # for `finished`, just the run's labels and a summary
    at: float
    is_implied: bool = False  # by another alert of the run, so that people need not hear of it


class Outbox:
    """One journal, and each route's place in it."""

    def __init__(self, monitor: Monitor, saved: dict[str, Any]) -> None:
        self._monitor = monitor
        self._news = [News(**{**news, "alert": Alert(**news["alert"])}) for news in saved.get("news", [])]
        self._next: int = saved.get("next", 0)
        self._places: dict[str, int] = saved.get("places", {})
        self._open: dict[str, float] = saved.get("open", {})  # alerts that have begun, and when
        self._implied: dict[str, bool] = saved.get("implied", {})  # of those; true once the other has been published
        self._finished: dict[str, float] = saved.get("finished", {})  # runs, likewise
        self._finishes_since: float | None = saved.get("finishes_since")
        self.has_changed = False

    def to_save(self) -> dict[str, Any]:
        self.has_changed = False
        return {
            "news": [asdict(news) for news in self._news],
            "next": self._next,
            "places": self._places,
            "open": self._open,
            "implied": self._implied,
            "finished": self._finished,
            "finishes_since": self._finishes_since,
        }

    def set_routes(self, keys: Collection[str]) -> None:
        """A route that replaces another takes over its backlog, so that mending a wrong URL loses nothing."""
        start = min((place for key, place in self._places.items() if key not in keys), default=self._next)
        if keys:
            self._places = {key: self._places.get(key, start) for key in keys}
            self._trim()

    def pending(self, key: str) -> list[News]:
        return self._news[max(0, len(self._news) - (self._next - self._places.get(key, self._next))) :]

    def acknowledge(self, key: str, told: list[News]) -> None:
        if told and key in self._places:
            self._places[key] = told[-1].number + 1
            self._trim()

    def review(self, now: float, is_last: bool = False) -> None:
        """Note what has happened since the last call. `is_last`: there is no time left to wait for more."""
        for event, alert in [*self._beginnings(now), *self._endings(), *self._finishes(now, is_last)]:
            self._news.append(News(self._next, event, alert, now, alert.id in self._implied))
            if alert.ends_at is not None:
                self._implied.pop(alert.id, None)
            self._next += 1
            self.has_changed = True
        for _ in self._news[:-MAX_NEWS]:
            self._monitor.error_counters.drop("notifications", f"more than {MAX_NEWS:,} notifications are waiting")
        del self._news[:-MAX_NEWS]

    def _trim(self) -> None:
        needed = min(self._places.values())
        self._news = [news for news in self._news if news.number >= needed]
        self.has_changed = True

    def _beginnings(self, now: float) -> Iterator[tuple[Event, Alert]]:
        for alert in self._monitor.board.firing.values():
            is_new = alert.notifies and self._open.get(alert.id) != alert.starts_at
            if (is_new and alert.labels["kind"] == "data_bound") or self._implied.get(alert.id) is False:
                is_new |= not self._note_if_implied(alert, now)
            if is_new:
                self._open[alert.id] = alert.starts_at
                yield "began", replace(alert)

    def _note_if_implied(self, alert: Alert, now: float) -> bool:
        """A slow loader or a straggler also makes a run data-bound, and may settle a little later, or never."""
        if not (analyzer := self._analyzer(alert)):
            return alert.id in self._implied  # its log is still to be read again
        others = [
            finding
            for finding in analyzer.case.shown()
            if finding.active and finding.severity != "info"
            if finding.kind == "straggler" or (finding.kind == "slowdown" and finding.details.get("cause") == "data")
        ]
        if not others:
            self._implied.pop(alert.id, None)
            return False
        self._implied[alert.id] = any(finding.is_due(now) for finding in others)
        self.has_changed |= self._implied[alert.id]
        return True

    def _analyzer(self, alert: Alert) -> RunAnalyzer | None:
        return next((d for d in self._monitor.analyzers() if d.run.name == alert.labels["run"]), None)

    def _endings(self) -> Iterator[tuple[Event, Alert]]:
        board = self._monitor.board
        if not (ended := self._open.keys() - board.firing.keys()):
            return
        self._open = {key: began for key, began in self._open.items() if key not in ended}
        self.has_changed = True
        for alert in {alert.id: alert for alert in board.resolved if alert.id in ended}.values():
            yield "resolved" if self._is_better(alert) else "lapsed", replace(alert)

    def _is_better(self, alert: Alert) -> bool:
        """A slowdown also ends when its run dies, and a silence when it turns out to be a hang."""
        monitor, labels = self._monitor, alert.labels
        # The machine's failure is withdrawn when it turns out to be a run's.
        if alert.holds_until is not None and not (alert.is_withdrawn and "run" in labels):
            return False
        if "run" in labels:
            analyzer = self._analyzer(alert)
            if not analyzer or analyzer.run.state not in ("running", "finished"):
                return False
            findings = analyzer.case.findings
        else:
            findings = [f for f in monitor.machine.findings if f.details.get("uuid") == labels.get("uuid")]
        return not any(finding.active and finding.kind == labels["kind"] for finding in findings)

    def _finishes(self, now: float, is_last: bool) -> Iterator[tuple[Event, Alert]]:
        monitor, settings = self._monitor, self._monitor.settings
        if settings.notify_finished != (self._finishes_since is not None):
            self._finishes_since, self._finished = now if settings.notify_finished else None, {}
            self.has_changed = True
        if self._finishes_since is None:
            return
        finished = {name: at for name, at in self._finished.items() if now < at + REMEMBER_FINISHED}
        for analyzer in monitor.analyzers():
            run = analyzer.run
            if run.state == "running" and run.history_complete:
                finished.pop(run.name, None)  # it was started again
            elif run.name in self._finished:
                finished[run.name] = self._finished[run.name]
            elif run.state == "finished" and now >= self._believed_finished_at(run, is_last):
                finished[run.name] = now
                if run.written_at >= max(self._finishes_since, now - settings.alerts.failure_hold):
                    loss = "" if run.loss is None else f" The last loss was {run.loss:.4g}."
                    yield "finished", Alert("", monitor.owner_of(analyzer), run.written_at, verdict(analyzer) + loss)
        self.has_changed |= finished != self._finished
        self._finished = finished

    def _believed_finished_at(self, run: Run, is_last: bool) -> float:
        """Saving the last checkpoint may still fail, and a bar that is full may be only one epoch's."""
        settings = self._monitor.settings
        if not run.said_finished and run.has_processes and not (is_last and settings.workload):
            return run.alive_at + NEXT_BAR
        return 0.0 if is_last else run.alive_at + settings.alerts.failure_settle
