"""Orders the runs by their need for attention, divides them into pages, and words the headline."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from math import ceil
from typing import NamedTuple

from stepwatch.findings.kinds import KINDS, SEVERITIES
from stepwatch.outputs.verdict import worst
from stepwatch.views import FindingView, GpuView, RunView

MAX_CARDS = 8  # runs in trouble that are explained in full; any others come first in the table
ROWS_PER_PAGE = 25  # of the table of runs
MAX_ENDED = 4  # findings that are over and still shown in full
MAX_GPU_USERS = 3  # runs that are named on a GPU
MAX_PATHS = 16  # paths in a list

STATE_WORDS = {
    "running": "running",
    "starting": "starting",
    "failed": "failed",
    "unknown": "no ending",
    "stopped": "stopped",
    "finished": "finished",
}


class RunEntry(NamedTuple):
    """A run as the page lists it."""

    run: RunView
    findings: list[FindingView]  # the active ones, most severe first; then the ended ones, latest first
    trouble: FindingView | None  # the active finding that most needs attention

    @property
    def tone(self) -> str:
        """The CSS class that colours the run."""
        if self.trouble:
            return self.trouble.severity
        return "good" if self.run.state in ("running", "finished") else "quiet"

    @property
    def other_trouble(self) -> list[str]:
        """The titles of its other active warnings and critical findings, for use inside a sentence."""
        others = [f for f in self.findings if f.active and f.severity != "info" and f is not self.trouble]
        titles = dict.fromkeys(KINDS[finding.kind].title for finding in others)
        return [title if title[1].isupper() else title[0].lower() + title[1:] for title in titles]

    @property
    def data_share(self) -> float | None:
        step, wait = self.run.step_seconds, self.run.data_seconds
        return wait / step if step and wait is not None and wait <= step else None


class Listing(NamedTuple):
    """One page of the runs."""

    cards: list[RunEntry]
    rows: list[RunEntry]
    page: int
    pages: int
    first: int  # the place of the first row among all rows, from 1
    total: int


def most_severe_first(findings: Iterable[FindingView]) -> list[FindingView]:
    latest_first = reversed(list(findings))
    return sorted(latest_first, key=lambda finding: -SEVERITIES.index(finding.severity) if finding.active else 1)


def entry_of(run: RunView) -> RunEntry:
    return RunEntry(run, most_severe_first(run.findings), worst(run.findings))


def by_urgency(runs: Iterable[RunView]) -> list[RunEntry]:
    return sorted(map(entry_of, runs), key=_urgency)


def _urgency(entry: RunEntry) -> tuple[int, int, float, str]:
    """The sort key: runs in trouble first, by severity, and then the others by state."""
    # Nothing in the key changes from step to step, so rows keep their places while the page updates.
    run, trouble = entry.run, entry.trouble
    if trouble:
        return 0, -SEVERITIES.index(trouble.severity), -(trouble.started_at or 0), run.name
    return 1, list(STATE_WORDS).index(run.state), -run.written_at if run.is_over else 0, run.name


def listing(entries: list[RunEntry], query: str = "", page: int = 1, rows: int = ROWS_PER_PAGE) -> Listing:
    """One page of the runs that match the query.

    Each word of the query must be in the run's name, its state or the kind of its trouble.
    """
    if words := query.lower().split():
        entries = [entry for entry in entries if all(word in _search_text(entry) for word in words)]
    cards = [entry for entry in entries[:MAX_CARDS] if entry.trouble]
    rest = entries[len(cards) :]
    pages = max(ceil(len(rest) / rows), 1)
    page = min(max(page, 1), pages)
    start = (page - 1) * rows
    return Listing(cards if page == 1 else [], rest[start : start + rows], page, pages, start + 1, len(rest))


def _search_text(entry: RunEntry) -> str:
    return f"{entry.run.name} {entry.run.state} {entry.trouble.kind if entry.trouble else ''}".lower()


def trouble_of(gpu: GpuView, machine: Sequence[FindingView]) -> FindingView | None:
    """The most severe of the machine's active findings about this GPU."""
    own = [finding for finding in machine if finding.active and finding.details.get("uuid") == gpu.uuid]
    return next(iter(most_severe_first(own)), None)


def users_of_gpus(entries: list[RunEntry]) -> dict[str, list[RunView]]:
    """Maps each GPU's UUID to the runs that are on it, followed by those that failed on it."""
    users = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry.run.is_over):
        for gpu in entry.run.gpus if entry.trouble or not entry.run.is_over else ():
            users[gpu.uuid].append(entry.run)
    return users


def headline(entries: list[RunEntry], machine: Sequence[FindingView], without_runs: str = "No runs yet") -> str:
    """The page's title, such as "2 runs and 1 GPU need attention"."""
    runs = sum(entry.trouble is not None for entry in entries)
    blamed = {finding.details.get("uuid") for finding in machine if finding.active and finding.severity != "info"}
    gpus = len(blamed - {None})
    subjects = [counted(runs, "run")] * bool(runs)
    subjects += [counted(gpus, "GPU") if gpus else "this machine"] * bool(blamed)
    if not subjects:
        return "Nothing needs attention" if entries else without_runs
    text = " and ".join(subjects) + (" need" if runs + max(gpus, bool(blamed)) > 1 else " needs") + " attention"
    return text[0].upper() + text[1:]


def count_by_state(entries: list[RunEntry]) -> str:
    """A phrase such as "3 running, 1 failed"."""
    states: Counter[str] = Counter(entry.run.state for entry in entries)
    words = STATE_WORDS | {"unknown": "with no ending"}
    return ", ".join(f"{states[state]:,} {word}" for state, word in words.items() if states[state])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
