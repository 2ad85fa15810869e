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
from stepwatch.sources.files import Log, find_logs, read
from stepwatch.sources.scan_budget import UNPROVEN, ScanBudget
from stepwatch.text.quoting import printable
from stepwatch.views import Snapshot

PROGRESS_BAR_BYTES = 20 * 2**20  # a smaller file is read too quickly to need a progress bar
PIPED_WIDTH = 120  # columns of the report when there is no terminal to measure


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "logs", nargs="*", metavar="LOG", help="A file, a .gz file, a folder, a glob, or - for standard input."
    )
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
    _read_logs(arguments.logs, monitor)
    now = clock.now()
    if settings.kernel_log:
        from stepwatch.sources.kernel_log import kernel_lines

        for line in kernel_lines(settings.kernel_log, now.wall):
            monitor.feed(line, now)
    monitor.finish(now)
    snapshot = monitor.snapshot(now)
    if arguments.logs and not snapshot.runs:
        print(f"stepwatch: found no training log in {printable(', '.join(arguments.logs))}", file=sys.stderr)
    _write_report(snapshot, arguments)
    findings = [*snapshot.machine.findings, *(finding for run in snapshot.runs for finding in run.findings)]
    return int(any(finding.severity != "info" for finding in findings))


def _read_logs(paths: list[str], monitor: Monitor) -> None:
    budget = ScanBudget()
    for root, log in find_logs(paths, monitor.settings, budget):
        monitor.feed(LogFound(log.file, log.is_named), clock.now())
        try:
            _read_log(log, monitor)
        except UserError as error:
            if log.is_named:
                raise
            print(f"stepwatch: {error}", file=sys.stderr)
        if monitor.is_run(log.file) and not log.is_named:
            budget.note_run(root, log.file.path)


def _read_log(log: Log, monitor: Monitor) -> None:
    """Feeds a log and its rotated files to the monitor. Gives up early on a doubtful file that shows no run."""
    length = 0
    for path in log.paths:
        with _progress(path) as advance:
            for data, modified in read(path, advance):
                monitor.feed(LogChunk(log.file, data, modified, is_behind=True), clock.now())
                length += len(data)
                if log.is_doubtful and length > UNPROVEN and not monitor.is_run(log.file):
                    return
        if path != log.paths[-1]:
            monitor.feed(LogChunk(log.file, b"", opens="rotation", is_behind=True), clock.now())
    monitor.feed(LogEnded(log.file), clock.now())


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


def _write_report(snapshot: Snapshot, arguments: argparse.Namespace) -> None:
    # The imports are local, so that `--json` in a script does not pay for the terminal's and the page's libraries.
    if arguments.html:
        from stepwatch.outputs.page.standalone import standalone_page

        try:
            arguments.html.write_text(standalone_page(snapshot), encoding="utf-8")
        except OSError as error:
            raise UserError(f"cannot write {printable(str(arguments.html))}: {error.strerror}") from None
    if arguments.json:
        print(to_json(report(snapshot), indent=2))
    else:
        from rich.console import Console

        from stepwatch.outputs.terminal import show

        show(snapshot, Console(highlight=False, width=None if sys.stdout.isatty() else PIPED_WIDTH))
