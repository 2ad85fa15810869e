"""Diagnose logs that are already written."""

import argparse
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from stepwatch.config import add_flags, load_settings
from stepwatch.errors import UserError
from stepwatch.monitor import Chunk, Monitor
from stepwatch.outputs.report import report, to_json
from stepwatch.registry import RunCandidate
from stepwatch.settings import Limits
from stepwatch.sources.files import Log, find_logs, read
from stepwatch.sources.scan_budget import UNPROVEN, ScanBudget
from stepwatch.text.quoting import printable

LONG = 20 * 2**20  # bytes from which a file gets a progress bar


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
    monitor = Monitor(settings.model_copy(update={"limits": Limits(runs=sys.maxsize), "local_only": False}))
    _read_logs(arguments.logs, monitor)
    now = time.time()
    if settings.kernel_log:
        from stepwatch.sources.kernel_log import read_kernel_log

        read_kernel_log(settings.kernel_log, monitor, now)
    for entry in monitor.entries.values():
        entry.behind.clear()
    for entry in list(monitor.entries.values()):
        monitor.review_entry(entry, now, is_final=True)
    if arguments.logs and not monitor.analyzers():
        print(f"stepwatch: found no training log in {printable(', '.join(arguments.logs))}", file=sys.stderr)
    _tell(monitor, arguments, now)
    findings = [
        *monitor.machine.findings,
        *(finding for analyzer in monitor.analyzers() for finding in analyzer.case.shown()),
    ]
    return int(any(finding.severity != "info" for finding in findings))


def _read_logs(paths: list[str], monitor: Monitor) -> None:
    budget = ScanBudget()
    for root, log in find_logs(paths, monitor.settings, budget):
        entry = monitor.entry(log.file, 0)
        entry.is_named |= log.is_named
        try:
            _read_log(log, entry, monitor)
        except UserError as error:
            if log.is_named:
                raise
            print(f"stepwatch: {error}", file=sys.stderr)
        if entry.is_run and not log.is_named:
            budget.note_run(root, log.file.path)


def _read_log(log: Log, entry: RunCandidate, monitor: Monitor) -> None:
    stream, length = entry.analyzer.stream(log.file), 0
    for path in log.paths:
        with _progress(path) as advance:
            for data, modified in read(path, advance):
                monitor.feed(Chunk(log.file, data, modified, is_behind=True), 0)
                length += len(data)
                if log.is_doubtful and length > UNPROVEN and not entry.is_run:
                    return
        if path != log.paths[-1]:
            stream.next_file(continues=True)
    entry.analyzer.finish(log.file)


@contextmanager
def _progress(path: str) -> Iterator[Callable[[int], object]]:
    length = os.path.getsize(path) if os.path.isfile(path) else 0
    if length < LONG or not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), DownloadColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(printable(os.path.basename(path)), total=length)
        yield lambda amount: bar.advance(task, amount)


def _tell(monitor: Monitor, arguments: argparse.Namespace, now: float) -> None:
    # Imported here, so that `--json` in a script does not pay for the terminal's and the page's libraries.
    if arguments.html:
        from stepwatch.outputs.page.standalone import standalone_page

        try:
            arguments.html.write_text(standalone_page(monitor, now), encoding="utf-8")
        except OSError as error:
            raise UserError(f"cannot write {printable(str(arguments.html))}: {error.strerror}") from None
    if arguments.json:
        print(to_json(report(monitor), indent=2))
    else:
        from rich.console import Console

        from stepwatch.outputs.terminal import show

        show(monitor, Console(highlight=False, width=None if sys.stdout.isatty() else 120))
