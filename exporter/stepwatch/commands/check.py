"""Diagnose logs that are already written."""

import argparse
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from stepwatch import clock
from stepwatch.config import add_flags, load_settings
from stepwatch.errors import UserError
from stepwatch.events import LogChunk, LogEnded, LogFound
from stepwatch.monitor import Monitor
from stepwatch.outputs.report import report, to_json
from stepwatch.settings import Limits
from stepwatch.sources.files import LOG_HELP, Log, NotTextError, UnreadableError, find_logs, read
from stepwatch.sources.scan_budget import UNPROVEN, ScanBudget
from stepwatch.text.quoting import printable
from stepwatch.views import RunView, Snapshot, Standing

PROGRESS_BAR_BYTES = 20 * 2**20  # a smaller file is read too quickly to need a progress bar
PIPED_WIDTH = 120  # columns of the report when there is no terminal to measure


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("logs", nargs="*", metavar="LOG", help=LOG_HELP)
    parser.add_argument("--json", action="store_true", help="Print the report as JSON.")
    parser.add_argument("--html", type=Path, metavar="FILE", help="Also write the status page as one file.")
    add_flags(parser, "kernel_log", "include", "exclude", "thresholds")


def run(arguments: argparse.Namespace) -> int:
    settings = load_settings(vars(arguments), os.environ)
    if not arguments.logs and not settings.kernel_log:
        raise UserError("give a LOG to check, or --kernel-log")
    # The file may be a daemon's, whose reasons for leaving runs out do not hold here.
    settings = settings.model_copy(update={"limits": Limits(runs=sys.maxsize), "local_only": False})
    monitor = Monitor(settings, is_offline=True)
    reader = _LogReader(monitor)
    reader.read_logs(arguments.logs)
    knows_kernel = bool(settings.kernel_log and reader.read_kernel_log(settings.kernel_log))
    now = clock.now()
    monitor.finish(now)
    snapshot = monitor.snapshot(now)
    snapshot = snapshot._replace(runs=tuple(map(reader.marked, snapshot.runs)))
    if not knows_kernel:  # or the report would say that the kernel log shows no fault
        snapshot = snapshot._replace(settings=settings.model_copy(update={"kernel_log": None}))
    _write_report(snapshot, reader.unreadable, arguments)
    sys.stdout.flush()  # what is missing from the report is said last, where it is seen
    for note in _notes(arguments.logs, snapshot, reader):
        print(f"stepwatch: {note}", file=sys.stderr)
    if reader.has_failed:
        return 2
    findings = [*snapshot.machine.findings, *(finding for run in snapshot.runs for finding in run.findings)]
    return int(any(finding.severity != "info" for finding in findings))


class _LogReader:
    """Feeds files to the monitor, and keeps what could not be read. One bad file does not stop the others."""

    def __init__(self, monitor: Monitor) -> None:
        self.unreadable: list[UnreadableError] = []
        self.has_failed = False  # one of those was named
        self.has_text: dict[str, bool] = {}  # for each named log that was read to its end
        self._incomplete: set[str] = set()  # the logs of which a part could not be read
        self._monitor = monitor

    def read_logs(self, paths: list[str]) -> None:
        monitor, budget = self._monitor, ScanBudget()
        for root, log in find_logs(paths, monitor.settings, budget):
            monitor.feed(LogFound(log.file, log.is_named), clock.now())
            self._read_log(log)
            if monitor.is_run(log.file) and not log.is_named:
                budget.note_run(root, log.file.path)

    def read_kernel_log(self, path: Path) -> bool:
        """Returns whether it was read to its end, and held anything."""
        from stepwatch.sources.kernel_log import kernel_lines

        now = clock.now()
        try:
            for line in kernel_lines(path, now.wall):
                self._monitor.feed(line, now)
        except UnreadableError as error:
            self._note(error, is_named=True)
            return False
        is_empty = path.is_file() and not path.stat().st_size  # as when `dmesg` was not permitted
        if is_empty:
            print(f"stepwatch: {printable(str(path))} is empty", file=sys.stderr)
        return not is_empty

    def marked(self, run: RunView) -> RunView:
        """Adds to a run's view what only the reader knows: that its files were empty, or could not be read."""
        if all(self.has_text.get(path) is False for path in run.files):
            return run._replace(standing=Standing("empty", run.standing.silence))
        if self._incomplete.isdisjoint(run.files):
            return run
        # The part that is missing may hold a failure, or the reports that seem to be overdue.
        standing = run.standing if run.standing.status == "ended" else Standing("unreadable", run.standing.silence)
        return run._replace(standing=standing, history_complete=False, seconds_left=None)

    def _read_log(self, log: Log) -> None:
        """Reads a log and its rotated files. Gives up early on a doubtful file that shows no run."""
        monitor, failures = self._monitor, len(self.unreadable)
        length, has_text = 0, False
        for path in log.paths:
            try:
                with _progress(path) as advance:
                    for data, modified in read(path, advance):
                        monitor.feed(LogChunk(log.file, data, modified, is_behind=True), clock.now())
                        length, has_text = length + len(data), has_text or bool(data.strip())
                        if log.is_doubtful and length > UNPROVEN and not monitor.is_run(log.file):
                            return
            except UnreadableError as error:
                self._note(error, log.is_named)
            if path != log.paths[-1]:
                monitor.feed(LogChunk(log.file, b"", opens="rotation", is_behind=True), clock.now())
        monitor.feed(LogEnded(log.file), clock.now())
        if damage := monitor.damage_in(log.file):
            self._note(UnreadableError(log.file.path, damage), log.is_named)
        if len(self.unreadable) > failures:
            self._incomplete.add(log.file.path)
        elif log.is_named:
            self.has_text[log.file.path] = has_text

    def _note(self, error: UnreadableError, is_named: bool) -> None:
        if is_named or not isinstance(error, NotTextError):  # a search also meets files such as `a.out`
            self.unreadable.append(error)
            self.has_failed |= is_named


def _notes(paths: list[str], snapshot: Snapshot, reader: _LogReader) -> Iterator[str]:
    """Says where nothing was found, and why."""
    if paths and not snapshot.runs:
        yield f"found no training log in {printable(', '.join(paths))}"
    for run in snapshot.runs:
        for path in () if run.records or run.findings else filter(reader.has_text.__contains__, run.files):
            if reader.has_text[path]:
                yield f"found no training progress in {printable(path)}; `stepwatch parse` says what was tried"
            else:
                yield f"{'standard input' if path == '-' else printable(path)} is empty"
    yield from map(str, reader.unreadable)


@contextmanager
def _progress(path: str) -> Iterator[Callable[[int], object]]:
    """Yields a function that advances a progress bar by a number of bytes, or does nothing if no bar is shown."""
    length = os.path.getsize(path) if os.path.isfile(path) else 0
    if length < PROGRESS_BAR_BYTES or not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), DownloadColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(printable(os.path.basename(path)), total=length)
        yield lambda amount: bar.advance(task, amount)


def _write_report(snapshot: Snapshot, unreadable: list[UnreadableError], arguments: argparse.Namespace) -> None:
    # The imports are local, so that `--json` in a script does not pay for the terminal's and the page's libraries.
    if arguments.html:
        from stepwatch.outputs.page.standalone import standalone_page

        try:
            arguments.html.write_text(standalone_page(snapshot), encoding="utf-8")
        except OSError as error:
            raise UserError(f"cannot write {printable(str(arguments.html))}: {error.strerror}") from None
    if arguments.json:
        files = [{"path": error.path, "reason": error.reason} for error in unreadable]
        print(to_json(report(snapshot) | {"unreadable": files or None}, indent=2))
    else:
        from rich.console import Console

        from stepwatch.outputs.terminal import show

        show(snapshot, Console(highlight=False, width=None if sys.stdout.isatty() else PIPED_WIDTH))
