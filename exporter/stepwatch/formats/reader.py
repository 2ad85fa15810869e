"""Tries each log format on a line, in a fixed order, until one reads it."""

import re
from collections.abc import Sequence

from stepwatch.formats.bars import BarReader
from stepwatch.formats.blocks import BlockJoiner
from stepwatch.formats.caffe import CaffeReader
from stepwatch.formats.csv_logs import CsvReader
from stepwatch.formats.custom import CustomFormat
from stepwatch.formats.darknet import DarknetReader
from stepwatch.formats.decimals import Warn
from stepwatch.formats.evaluations import EvaluationFilter
from stepwatch.formats.generic import GenericReader, Reading
from stepwatch.formats.keras import KerasReader
from stepwatch.formats.languages import FOREIGN_HINTS
from stepwatch.formats.layouts import ColumnTable, KeyValueBox, TuneResult, rewrite_yolo_row
from stepwatch.formats.plans import Role
from stepwatch.formats.record import Record
from stepwatch.formats.series import SeriesWatcher
from stepwatch.formats.tables import read_json
from stepwatch.text.timestamps import Timestamps

# A line without one of these, in lower case, reports no progress and is not looked at further.
PROGRESS_HINTS = (
    *("loss", "step", "iter", "epoch", "batch", "episode", "cost", "objective", "objf", " nll", "entropy", "xent"),
    *("lr:", "lr=", "lr ", "lr-", "learning", "grad_norm", " trl:", " train ", " eta: ", "reward"),
    *FOREIGN_HINTS,
    *("it/s", "s/it", "/s]", "/s,", " avg, ", "loaded: ", "[forward]", "[backward]", "gpu available: "),
    *("time:", "timer:", "time taken", "time elapsed", "elapsed time", "result for "),
    *("rss", "ram:", "ram=", "ram us", "cpu mem", "cpu_mem", "host mem", "host_mem"),
)
CSV_HEADER_WITHIN = 10  # lines from the top of the file; further down, words between commas are ordinary text
# These two keep a word that merely repeats within one report from splitting it.
MIN_FIRST_WORD = 3  # characters of the word that each of several joined reports begins with
MIN_REPORT = 20  # characters of one such report
FIGURE_TAIL = 5  # characters at the end of a report that are searched; its last digit and a unit fit in them

_REPORT = Role.REPORT
_NOTHING: Reading = Role.NOTHING, Record()
_ENDS_IN_FIGURE = re.compile(r"\d(?:m?s|%|[MG]i?B)?\Z")


class Reader:
    """Reads the lines of one process as reports, pauses, and figures that add to the last report."""

    def __init__(
        self, timestamps: Timestamps, custom: Sequence[CustomFormat], warn: Warn, watches_series: bool
    ) -> None:
        self._timestamps, self._custom, self._warn = timestamps, custom, warn
        self.generic, self.blocks = GenericReader(timestamps, warn), BlockJoiner()
        self.series, self.evaluations = SeriesWatcher(self.generic, watches_series), EvaluationFilter()
        self.wants_every_line = False  # true within a table, whose rows hold none of PROGRESS_HINTS
        self._bar_figures = GenericReader(timestamps, warn)
        self._bars = BarReader(self._bar_figures)
        self._keras, self._caffe, self._darknet = KerasReader(), CaffeReader(timestamps), DarknetReader()
        self._csv: CsvReader | None = None
        self._columns: ColumnTable | None = None
        self._box, self._result = KeyValueBox(), TuneResult()
        self._has_yolo_rows = False

    def take_templates(self, other: "Reader") -> None:
        """Starts with the kinds of line that another reader has learnt, and none of the rest that it remembers."""
        self.generic, self._bar_figures = other.generic, other._bar_figures
        self._bars = BarReader(self._bar_figures)

    def read(self, line: str, number: int, frames_only: bool, has_hint: bool) -> Sequence[Reading | str]:
        """Returns what the line says, as readings and strings.

        A string is text that shared the line with a report, and the caller must read it as a line of its own. Set
        `frames_only` for an error message: its numbers are not a report, but it may share its line with a bar's frame.
        `has_hint` says that the line holds one of PROGRESS_HINTS.
        """
        if not line:  # it comes when a read ends between a carriage return and its line feed, and must not end a table
            return ()
        for custom in self._custom:
            if record := custom.read(line, self._timestamps):
                return self._watch((Role.REPORT, record), line, number)
        if (frames := self._bars.read(line)) or frames_only:
            if frames and frames[0][0] is _REPORT:
                self.series.note_report(frames[0][1])  # type: ignore[arg-type]
            return frames
        if readings := self._read_table(line, number):
            return readings
        if reading := self._read_special_format(line):
            return self._watch(reading, line if line.startswith("{") else "", number)
        if len(reports := _split_joined_reports(line)) > 1:
            return reports
        read_as, record = self.generic.read(line)
        role, record = self.evaluations.filter(read_as, record, line, number)
        if role is not read_as:
            self.generic.forget_usual()  # or the evaluation's next line would be taken for a report
        if record.beside_bar and self._bars.has_seen_bar:
            return [(Role.BESIDE, record)]
        if role is not _REPORT and line.lstrip().startswith('"'):
            # The line is part of indented JSON, such as a checkpoint's copy of the training history.
            return ()
        heading = self.blocks.heading
        readings = self._watch(self.blocks.join(role, record, line, number), line, number, has_hint)
        if heading and self.blocks.heading is not heading and not self._bars.has_seen_bar:
            ended = self.series.watch_headings(heading, record)
            return [*((_REPORT, report) for report in ended), *readings]
        return readings

    def read_unknown(self, line: str, number: int) -> Sequence[Reading]:
        """Returns the reports that a line without any known word brings."""
        if rewrite_yolo_row(line):
            self._has_yolo_rows = True
            return self._read_table(line, number)
        return self._watch(_NOTHING, line, number, has_hint=False)

    def note_pause(self, line: str, number: int, may_be_heading: bool) -> None:
        """Notes a line that speaks of an evaluation or a checkpoint, and holds none of PROGRESS_HINTS."""
        self.blocks.note_pause()
        if may_be_heading and self.evaluations.note_pause(line, number):
            self.generic.forget_usual()  # so that the next line comes through `read`

    def _watch(self, reading: Reading, line: str, number: int, has_hint: bool = True) -> Sequence[Reading]:
        """Returns the reading, or the reports that the line brings instead by how its kind behaves."""
        if reading[0] is _REPORT:
            self.series.note_report(reading[1])
        elif reports := self.series.watch(line, number, has_hint):
            self.wants_every_line |= self.series.wants_every_line
            return [(_REPORT, record) for record in reports]
        return [reading]

    def _read_special_format(self, line: str) -> Reading | None:
        if line.startswith('{"') and (reading := read_json(line, self.generic)):
            return reading
        epoch = self.blocks.heading.epoch if self.blocks.heading else None
        return self._keras.read(line, epoch) or self._darknet.read(line) or self._caffe.read(line)

    def _read_table(self, line: str, number: int) -> Sequence[Reading]:
        """Reads the line as a table's header, a row or the end of a box. Returns nothing if it is none of these."""
        readings: Sequence[Reading] = [_NOTHING]
        if self._csv and (row := self._csv.read(line, number, self.generic)):
            return self._watch(row, "", number)
        if (text := self._result.add(line)) is not None:
            self.wants_every_line = True
            return self._watch(self.generic.read(text), "", number) if text else readings
        if self._has_yolo_rows and (text := rewrite_yolo_row(line)):
            self.wants_every_line = True
            role, record = self.generic.read(text)
            record.first_epoch = 0
            return self._watch((role, record), "", number)
        if self._columns and (text := self._columns.rewrite(line)):
            return self._watch(self.generic.read(text), text, number)
        if number <= CSV_HEADER_WITHIN and (csv := CsvReader.for_header(line, self._warn)):
            self._csv = csv
        elif columns := ColumnTable.for_header(line):
            self._columns = columns
        elif not self._box.add_row(line):
            text = self._box.flush()
            readings = self._watch(self.generic.read(text), text, number) if text else ()
        self.wants_every_line = bool(
            self._csv or self._columns or self._box.rows or self._has_yolo_rows or self.series.wants_every_line
        )
        return readings


def _split_joined_reports(line: str) -> list[str]:
    """Splits a line that holds the reports of several ranks.

    This happens when ranks write their text before any of them writes its line feed. A new report begins wherever the
    line's first word comes again directly after a figure.
    """
    first_word = line[: line.find(" ", MIN_FIRST_WORD) + 1]
    if (
        len(first_word) <= MIN_FIRST_WORD
        or line.find(first_word, MIN_REPORT) < 0
        or not first_word[:-1].strip("[]:=").isalpha()
    ):
        return [line]
    first, *rest = line[len(first_word) :].split(first_word)
    reports = [first_word + first]
    for piece in rest:
        if len(reports[-1]) >= MIN_REPORT and _ENDS_IN_FIGURE.search(reports[-1][-FIGURE_TAIL:]):
            reports.append("")
        reports[-1] += first_word + piece
    return reports
