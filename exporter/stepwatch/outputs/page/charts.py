"""Turns a run's history into lines, ticks and marks. Positions are percentages, so that a chart fits any width."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, pairwise
from math import ceil, isnan, nan
from typing import NamedTuple

from stepwatch.outputs.page.attention import MAX_ENDED
from stepwatch.outputs.page.scales import LARGEST, Scale, Tick, fitted, from_zero, round_interval
from stepwatch.units import duration, size
from stepwatch.views import FindingView, RunView

SPARKLINE_POINTS = 60  # at most, which keeps a table of many runs small
NUMBER_WIDTH = 6  # percent of a chart's width that a mark's number covers on a phone
MINUTES_FROM = 200  # seconds; longer times get their ticks at round minutes
BREAK_DIVISOR = 20  # a line is broken where more than 1/20 of the points are missing in a row
X_INTERVALS = 5  # between the ticks of the step axis, at most
LEAST_TICK_DISTANCE = 12  # percent of a chart's width; closer labels would overlap


def number(value: float) -> str:
    return f"{value:.4g}".replace("nan", "NaN").replace("inf", "∞")


def _time_scale(values: Sequence[float]) -> Scale:
    return from_zero(values, unit=60 if max(values) > MINUTES_FROM else 1)


def _size_scale(values: Sequence[float]) -> Scale:
    return from_zero(values, unit=2**30 if max(values) > 2**30 else 2**20, including=max(values))


def _round_size(amount: float) -> str:
    return f"{amount / 2**30:.3g} GiB" if amount >= 2**30 else size(amount)


class Subject(NamedTuple):
    """What one chart plots, and how."""

    title: str
    column: str  # of the history
    label: Callable[[float], str]
    scale: Callable[[Sequence[float]], Scale]
    kinds: tuple[str, ...] = ()  # the kinds of finding that are marked here; the first chart marks every kind
    reference: tuple[str, str] | None = None  # the name and the column of a second line


STEP_TIME = Subject("Step time", "step_seconds", duration, _time_scale, ("slowdown",), ("baseline", "baseline_seconds"))
DATA_WAIT = Subject(
    "Wait for data", "data_seconds", duration, _time_scale, ("data_bound", "straggler"), ("whole step", "step_seconds")
)
LOSS = Subject("Loss", "loss", number, fitted, ("loss_nonfinite", "loss_diverged", "loss_spike"))
MEMORY = Subject(
    "GPU memory", "memory_bytes", _round_size, _size_scale, ("memory_growth", "gpu_out_of_memory"), ("card", "capacity")
)
SUBJECTS = (STEP_TIME, DATA_WAIT, LOSS, MEMORY)


class Mark(NamedTuple):
    """Where a finding is drawn on a chart."""

    finding: FindingView
    start: float
    width: float  # 0 for a failure, which has no duration
    number: int | None = None  # the finding's number in the run's list
    row: int = 0  # numbers that would cover each other are stacked


class Chart(NamedTuple):
    subject: Subject
    line: str  # SVG paths in a box of 100 by 100
    reference: str
    end: tuple[float, float]  # of the line
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    marks: list[Mark]
    description: str  # for screen readers
    readings: list[tuple[float, str]]  # the tooltip's text at each x position


class Charts:
    """Builds the charts of one run.

    The x axis is the count of reports, which goes on rising when a restart sets the step back.
    """

    def __init__(self, run: RunView, findings: Sequence[FindingView]) -> None:
        self._points = run.history.points()
        self._capacity = _capacity(run, findings)
        self._first = self._points[0].report if self._points else 0
        self._length = max(run.records - self._first, 1)
        self._places = [self._x(point.report) for point in self._points]
        self.counts = "step" if run.step is not None else "epoch"
        in_full = findings[: sum(finding.active for finding in findings) + MAX_ENDED]
        numbers = {finding: number for number, finding in enumerate(in_full, 1)}
        self._marks = [mark._replace(number=numbers.get(f)) for f in findings if (mark := self._mark(f))]

    def all(self) -> list[Chart]:
        subjects = [subject for subject in SUBJECTS if len(self._known(subject.column)) > 1]
        return [self._chart(subject, has_all_marks=subject is subjects[0], has_readings=True) for subject in subjects]

    def showing(self, finding: FindingView) -> Chart | None:
        """The chart on which this finding can be seen. A crash has none."""
        for subject in SUBJECTS:
            if _shows_on(subject, finding) and len(self._known(subject.column)) > 1:
                chart = self._chart(subject, has_all_marks=True, has_readings=False)
                return chart._replace(marks=[Mark(*mark[:3]) for mark in chart.marks if mark.finding is finding])
        return None

    def _chart(self, subject: Subject, has_all_marks: bool, has_readings: bool) -> Chart:
        values, label = self._known(subject.column), subject.label
        scale = subject.scale(values)
        if subject.reference and (others := self._known(subject.reference[1])):
            scale = max(scale, subject.scale(others), key=lambda scale: scale.high)
        segments = self._segments(subject.column, scale)
        return Chart(
            subject,
            line=_svg_path(segments),
            reference=_svg_path(self._segments(subject.reference[1], scale)) if subject.reference else "",
            end=segments[-1][-1],
            x_ticks=self._x_ticks(),
            y_ticks=scale.labelled(lambda value: label(value) if value else "0"),
            marks=_stacked([mark for mark in self._marks if has_all_marks or _shows_on(subject, mark.finding)]),
            description=f"{subject.title}: first {label(values[0])}, last {label(values[-1])}, "
            f"least {label(min(values))}, most {label(max(values))}.",
            readings=list(self._readings(subject)) if has_readings else [],
        )

    def _x(self, report: float) -> float:
        return round(min(max(100 * (report - self._first) / self._length, 0), 100), 1)

    def _known(self, column: str) -> list[float]:
        return [value for value in self._column(column) if _is_drawable(value)]

    def _column(self, name: str) -> list[float]:
        return [self._capacity if name == "capacity" else getattr(point, name) for point in self._points]

    def _segments(self, column: str, scale: Scale) -> list[list[tuple[float, float]]]:
        """The points of a line, split where values are missing for long."""
        # Short gaps are bridged, since the frames of a progress bar lack some values all the time.
        values = list(zip(self._places, self._column(column), strict=True))
        segments: list[list[tuple[float, float]]] = [[]]
        for is_known, group in groupby(values, key=lambda pair: _is_drawable(pair[1])):
            if is_known:
                segments[-1] += [(x, scale.at(value)) for x, value in group]
            elif len(list(group)) > len(values) / BREAK_DIVISOR:
                segments.append([])
        return [segment for segment in segments if segment]

    def _readings(self, subject: Subject) -> Iterator[tuple[float, str]]:
        for point in self._points:
            if _is_drawable(value := getattr(point, subject.column)):
                where = "" if isnan(point.step) else f" at {self.counts} {_count(point.step)}"
                yield self._x(point.report), subject.label(value) + where

    def _x_ticks(self) -> list[Tick]:
        """Ticks at round step numbers, or at four evenly spread points if a restart has set the step back."""
        points = [point for point in self._points if _is_drawable(point.step)]
        if len(points) < 2 or points[0].step == points[-1].step:
            return []
        if any(after.step < before.step for before, after in pairwise(points)):
            spread = dict.fromkeys(points[len(points) * eighth // 8] for eighth in (1, 3, 5, 7))
            return [Tick(self._x(point.report), _count(point.step)) for point in spread]
        interval = max(round_interval((points[-1].step - points[0].step) / X_INTERVALS), 1)
        ticks: list[Tick] = []
        for before, after in pairwise(points):
            for index in range(int(before.step // interval) + 1, int(after.step // interval) + 1):
                share = (index * interval - before.step) / (after.step - before.step)
                at = self._x(before.report + share * (after.report - before.report))
                # A resumed run may leap over several ticks, which would be printed over each other.
                if not ticks or at - ticks[-1].at > LEAST_TICK_DISTANCE:
                    ticks.append(Tick(at, _count(index * interval)))
        return ticks

    def _mark(self, finding: FindingView) -> Mark | None:
        """The finding's mark, or None if it has no place in the history that is kept."""
        if finding.report is None or finding.report < self._first:
            return None
        start: float = finding.report
        if (onset := finding.details.get("since_step")) is not None:
            # A slowdown is raised only once it has lasted, and is marked from where it began.
            for point in reversed(self._points):
                if point.report <= start:
                    if point.step < onset:
                        break
                    start = point.report
        end = self._first + self._length if finding.active else finding.ended_report or start
        is_event = finding.holds_until is not None
        return Mark(finding, self._x(start), 0 if is_event else round(max(self._x(end) - self._x(start), 0), 1))


def sparkline(run: RunView) -> str:
    """An SVG path of the step time alone, small enough for a table."""
    times = run.history.column(STEP_TIME.column)
    if len(times := [*filter(_is_drawable, times[:: ceil(len(times) / SPARKLINE_POINTS) or 1])]) < 2:
        return ""
    scale = _time_scale(times)
    return _svg_path([[(round(100 * index / (len(times) - 1), 1), scale.at(time)) for index, time in enumerate(times)]])


def _capacity(run: RunView, findings: Sequence[FindingView]) -> float:
    """The memory of the run's smallest card, as NVML or an out-of-memory message gives it."""
    totals = [*(gpu.total_bytes for gpu in run.gpus), *(finding.details.get("capacity_bytes") for finding in findings)]
    return min(filter(None, totals), default=nan)


def _stacked(marks: list[Mark]) -> list[Mark]:
    """Gives each mark the first row in which its number covers no other."""
    placed: list[Mark] = []
    for mark in marks:
        taken = {other.row for other in placed if other.number and abs(other.start - mark.start) < NUMBER_WIDTH}
        placed.append(mark._replace(row=min(set(range(len(taken) + 1)) - taken)))
    return placed[::-1]  # the most severe is drawn last, on top


def _shows_on(subject: Subject, finding: FindingView) -> bool:
    cause = finding.details.get("cause")
    return (finding.kind in subject.kinds and cause != "host") or (subject is DATA_WAIT and cause == "data")


def _is_drawable(value: float) -> bool:
    return abs(value) < LARGEST


def _count(value: float) -> str:
    return f"{value:,.2f}".rstrip("0").rstrip(".")


def _coordinates(segment: list[tuple[float, float]]) -> str:
    return " ".join(f"{x:g},{y:g}" for x, y in segment)


def _svg_path(segments: list[list[tuple[float, float]]]) -> str:
    return "".join(f"M{_coordinates(segment)}h0" for segment in segments)  # h0 makes a lone point a dot
