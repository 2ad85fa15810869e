"""The core's interface: events and the time go in, and frozen views come out.

The core does no I/O and reads no clock, so `serve` and `check` give the same verdicts and tests need no sleeps.
"""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from stepwatch import events
from stepwatch.candidate import RunCandidate
from stepwatch.detect.vanished import is_explained_by
from stepwatch.errors import ErrorCounters
from stepwatch.findings.alerts import Alert, AlertTracker, Owner
from stepwatch.findings.finding import Finding
from stepwatch.instant import Instant
from stepwatch.machine_analyzer import MachineAnalyzer
from stepwatch.registry import RunRegistry
from stepwatch.restart.saved_runs import SavedRuns, Write
from stepwatch.run_analyzer import RunAnalyzer
from stepwatch.runs.events import ProcessesSeen, VanishingExplained
from stepwatch.runs.facts import State
from stepwatch.runs.naming import LogFile, workload_labels
from stepwatch.settings import Settings
from stepwatch.view_builders import alerts_view, frozen, machine_view, run_view
from stepwatch.views import AlertsView, MachineView, RunFiles, RunView, Snapshot

QUIET_TICK_SECONDS = 5.0  # for a run of which nothing new is known
ROUTINE_TICK_SECONDS = 1.0  # after more healthy steps; ticking all such runs together is cheaper than one at a time
KEEP_DELETED = 120.0  # seconds; long enough for a scrape and for a log to be made again
KEEP_UNPROVEN = 600.0  # seconds since a file that is no run was written, after which only its offset is kept


class Monitor:
    def __init__(self, settings: Settings, is_simulated: bool = False, is_offline: bool = False) -> None:
        """`is_offline`: the logs are already written and belong together, as in `check`."""
        self.settings, self.is_simulated = settings, is_simulated
        self.error_counters = ErrorCounters()
        self._machine = MachineAnalyzer(settings, self.error_counters, is_offline)
        self._registry = RunRegistry(settings, self.error_counters)
        self._candidates = self._registry.candidates
        self._alerts = AlertTracker()
        self._saved_runs: SavedRuns | None = None
        self._custom = [pattern.compile() for pattern in settings.patterns]

    # The way in.

    def feed(self, event: events.Event, now: Instant) -> None:
        match event:
            case events.LogChunk():
                self._take_chunk(event, now)
            case events.ProcessesRead():
                self._take_processes(event)
            case events.LogFound(file, is_named):
                candidate = self._candidate_of(file, now)
                candidate.behind.add(file.path)
                candidate.is_named |= is_named
            case events.LogEnded(file):
                self._candidate_of(file, now).analyzer.finish(file)
            case events.LogGone(file):
                self._take_deletion(file, now)
            case _:
                self._machine.feed(event, now)

    def tick(self, now: Instant, is_last: bool = False) -> None:
        """Call about once a second. `is_last`: the daemon is about to end, so a failure cannot wait to settle."""
        at = now.monotonic
        self._machine.tick(at)
        for key, candidate in list(self._candidates.items()):
            if (at < candidate.tick_at and not is_last) or key not in self._candidates:
                continue
            self._end_catch_up_if_over(candidate, now)
            if self._has_expired(candidate, at):
                self._registry.remove(key)
            else:
                self._tick_run(candidate, now)
        if is_last:
            for analyzer in self._registry.shown():
                analyzer.hurry_failures(at)
            self._machine.findings.hurry_failures(at)
        if self._saved_runs:
            self._saved_runs.tick(self._candidates, now, is_last)
        is_complete = not any(candidate.is_behind for candidate in self._candidates.values())
        self._alerts.tick(at, self._publishable_findings(), is_complete)

    def finish(self, now: Instant) -> None:
        """Gives the final verdicts, once all there is has been fed. It takes the place of ticks when offline."""
        self._machine.tick(now.monotonic)
        for candidate in self._candidates.values():
            candidate.behind.clear()
        for candidate in list(self._candidates.values()):
            self._tick_run(candidate, now, is_final=True)
        self._machine.tick(now.monotonic)  # it no longer reports the incidents that the runs have claimed

    def configure(self, settings: Settings) -> None:
        self.settings = self._registry.settings = settings
        self._machine.configure(settings)
        self._custom[:] = [pattern.compile() for pattern in settings.patterns]  # in place, since decoders share it
        for candidate in self._candidates.values():
            candidate.analyzer.configure(candidate.analyzer.run.name, settings)

    # The way out.

    def snapshot(self, now: Instant) -> Snapshot:
        views = self.runs(now), self.machine(now), self.alerts(now), frozen(self.error_counters.dropped)
        return Snapshot(now.wall, self.settings, self.is_simulated, *views)

    def runs(self, now: Instant) -> tuple[RunView, ...]:
        return tuple(view for analyzer in self._registry.shown() if (view := self._run_view(analyzer, now)))

    def run(self, name: str, now: Instant) -> RunView | None:
        candidate = self._registry.by_name.get(name)
        return self._run_view(candidate.current, now) if candidate else None

    def run_states(self) -> dict[str, State]:
        """By name. It costs far less than the runs' views."""
        return {name: candidate.run.state for name, candidate in self._registry.by_name.items()}

    def machine(self, now: Instant) -> MachineView:
        return machine_view(self._machine, now)

    def alerts(self, now: Instant) -> AlertsView:
        return alerts_view(self._alerts, now)

    def run_files(self) -> list[RunFiles]:
        """The runs whose processes are worth looking for, shown or not."""
        runs = {key: one.run for key, one in self._candidates.items() if one.is_run and not one.copy_of}
        return [
            RunFiles(key, tuple(run.logs), run.main_log.file.pod_uid, run.labels, run.written_at, run.processes)
            for key, run in runs.items()
        ]

    def remembers(self, file: LogFile) -> bool:
        """False once the core has let go of what it read from this file."""
        return file.key in self._candidates

    def is_run(self, file: LogFile) -> bool:
        return file.key in self._candidates and self._candidates[file.key].is_run

    def was_saved(self, file: LogFile) -> bool:
        """Whether the file belongs to a run that this or an earlier daemon has saved."""
        return self._saved_runs is not None and file.key in self._saved_runs

    # What a restart must not lose. The keys and values are stored, so they must not change.

    def keep_runs(self, stored: Mapping[str, str], watched_at: float, write: Write, now: Instant) -> None:
        """Has each run saved through `write` from now on. The rest is what an earlier daemon stored."""
        was_down_briefly = now.wall - watched_at < self.settings.alerts.failure_hold
        self._saved_runs = SavedRuns(stored, write, was_down_briefly, self.error_counters, now)

    def save_alerts(self, now: Instant) -> dict[str, Any]:
        alerts = self.alerts(now)
        return {"alerts": [asdict(alert) for alert in (*alerts.firing, *alerts.resolved)]}

    def save_runs(self, now: Instant) -> dict[str, Any]:
        """What is kept of all runs together."""
        registry = self._registry
        return {"baselines": registry.baselines_to_save(), "names": registry.names_to_save(), "watched_at": now.wall}

    def save_machine(self, now: Instant) -> dict[str, Any]:
        return {"machine": self._machine.machine.save(now)}

    def restore(self, saved: dict[str, Any], now: Instant) -> None:
        """Takes any of what the three methods above gave."""
        if "alerts" in saved:
            alerts = (Alert.from_saved(fields).shifted(-now.wall_offset) for fields in saved["alerts"])
            self._alerts.restore(alerts, now.monotonic)
        self._registry.restored_baselines.update(saved.get("baselines", {}))
        self._registry.restored_names.update(saved.get("names", {}))
        if "machine" in saved:
            self._machine.machine.restore(saved["machine"], now)

    def _take_chunk(self, chunk: events.LogChunk, now: Instant) -> None:
        candidate = self._candidate_of(chunk.file, now)
        if self._saved_runs and not (candidate.is_shown and not candidate.preview) and not chunk.is_preview:
            self._saved_runs.look_up(candidate, chunk, now)
        if not candidate.catch_up or chunk.is_preview:
            self._read_chunk(candidate, chunk, now)
            return
        if part := candidate.catch_up.take(chunk, candidate.positions[chunk.file.path], now):
            self._read_chunk(candidate, part, now)
        self._end_catch_up_if_over(candidate, now)

    def _end_catch_up_if_over(self, candidate: RunCandidate, now: Instant) -> None:
        catch_up = candidate.catch_up
        if not (catch_up and self._saved_runs and catch_up.is_over(candidate.behind, now.monotonic)):
            return
        self._saved_runs.restore(candidate, catch_up)
        for chunk, read_at in catch_up.held:
            self._read_chunk(candidate, chunk, read_at)
        candidate.catch_up = None
        self._end_preview_if_read(candidate)
        self._tick_run(candidate, now)

    def _read_chunk(self, candidate: RunCandidate, chunk: events.LogChunk, now: Instant) -> None:
        file, at = chunk.file, now.monotonic
        if not chunk.is_preview:
            analyzer = candidate.analyzer
            (candidate.behind.add if chunk.is_behind else candidate.behind.discard)(file.path)
            candidate.positions[file.path].advance(chunk)
        elif candidate.behind:
            analyzer = candidate.preview = candidate.preview or self._new_analyzer(file, history_complete=False)
        else:
            return  # the history has been read, so the preview comes too late
        seen = at if chunk.written_at is None else min(now.from_wall(chunk.written_at), at)
        if chunk.opens:
            analyzer.next_file(file, seen, continues=chunk.opens == "rotation")
        if chunk.data:
            is_live = chunk.written_at is None
            analyzer.feed(file, chunk.data, seen, is_live, now.wall_offset, candidate.is_history_recent)
        candidate.deleted.discard(file.path)
        candidate.touched_at = at
        if candidate.catch_up and not chunk.is_preview:
            return
        self._end_preview_if_read(candidate)
        if candidate.is_shown and analyzer.is_routine:
            candidate.tick_at = min(candidate.tick_at, at + ROUTINE_TICK_SECONDS)
        elif not chunk.is_behind:
            self._tick_run(candidate, now)

    def _end_preview_if_read(self, candidate: RunCandidate) -> None:
        if candidate.preview and not candidate.behind:
            if candidate.preview.run.processes:
                candidate.analyzer.apply(ProcessesSeen(candidate.preview.run.processes))
            candidate.preview = None

    def _take_processes(self, event: events.ProcessesRead) -> None:
        if not (candidate := self._candidates.get(event.key)):
            return
        before, reading = candidate.run.processes, event.reading
        candidate.current.apply(ProcessesSeen(reading))
        if (before and before.pids) != (reading and reading.pids) or (reading and reading.is_stopped):
            candidate.tick_at = 0.0

    def _take_deletion(self, file: LogFile, now: Instant) -> None:
        if (candidate := self._candidates.get(file.key)) and file.path not in candidate.deleted:
            candidate.deleted.add(file.path)
            candidate.behind.discard(file.path)
            candidate.touched_at = now.monotonic

    def _candidate_of(self, file: LogFile, now: Instant) -> RunCandidate:
        if file.key not in self._candidates:
            self._candidates[file.key] = RunCandidate(file.key, self._new_analyzer(file), now.monotonic)
        candidate = self._candidates[file.key]
        candidate.analyzer.add_log(file)
        candidate.is_table &= file.is_table
        return candidate

    def _new_analyzer(self, file: LogFile, history_complete: bool = True) -> RunAnalyzer:
        return RunAnalyzer(file.name, self.settings, self._custom, self._machine, self.error_counters, history_complete)

    def _tick_run(self, candidate: RunCandidate, now: Instant, is_final: bool = False) -> None:
        candidate.tick_at = now.monotonic + QUIET_TICK_SECONDS
        if (candidate.is_behind and not candidate.preview and not candidate.is_shown) or not candidate.is_run:
            return
        self._registry.fold_copies(candidate)
        if not candidate.is_shown and not candidate.copy_of and not self._registry.admit(candidate, now.monotonic):
            return
        analyzer, run = candidate.current, candidate.run
        try:
            is_unlinked = bool(run.log and run.log.file.path in candidate.deleted)
            analyzer.tick(now.monotonic, is_final, is_unlinked)
        except Exception:
            self.error_counters.error("runs")
        if run.root_cause == "vanished" and any(is_explained_by(run, other.run) for other in self._registry.shown()):
            analyzer.apply(VanishingExplained())
        if self._saved_runs:
            self._saved_runs.save_if_due(candidate, now)

    def _run_view(self, analyzer: RunAnalyzer, now: Instant) -> RunView | None:
        """None if working out its figures raises, which must not take the other runs off the page."""
        try:
            return run_view(analyzer, self._labels_of(analyzer), now)
        except Exception:
            self.error_counters.error("runs")
            return None

    def _labels_of(self, analyzer: RunAnalyzer) -> dict[str, str]:
        """The run's pod or Slurm job."""
        workload = self.settings.workload
        return analyzer.run.labels | dict(workload_labels(workload)) if workload else analyzer.run.labels

    def _publishable_findings(self) -> Iterator[tuple[Owner, Finding]]:
        for analyzer in self._registry.shown():
            if analyzer.findings:
                owner = {"run": analyzer.run.name, "site": self.settings.site, **self._labels_of(analyzer)}
                yield from ((owner, finding) for finding in analyzer.publishable_findings())
        yield from (({"host": self.settings.host}, finding) for finding in self._machine.findings)

    def _has_expired(self, candidate: RunCandidate, now: float) -> bool:
        run, idle, retention = candidate.run, now - candidate.touched_at, self.settings.limits.retention
        if idle > KEEP_DELETED and len(candidate.deleted) == len(candidate.analyzer.run.logs):
            return True
        if candidate.is_behind or run.has_processes:
            return False
        if not candidate.is_shown and not candidate.is_run:
            return now - run.written_at > (retention if run.records else KEEP_UNPROVEN)
        return idle > retention and (run.is_over or not candidate.is_shown)
