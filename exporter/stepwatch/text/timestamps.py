"""Converts the times that loggers print to Unix seconds. A time without a zone is taken as local time."""

import re
from datetime import datetime, timedelta, timezone

DAY = 86400  # seconds
# How far a line's time may lie after the time at which its file was written, and still count as past.
CLOCK_SLACK = 60  # seconds, for a time without a date; without it, a logger's clock running ahead would cost a day
DATE_SLACK = timedelta(days=2)  # for a date without a year; the logger may be in another time zone

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MONTH = "|".join(_MONTHS)
_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
_DATE = (
    r"\d{4}[-/.]\d\d[-/.]\d\d[ T,_-]|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?[ ,]|\d\d[-/]\d\d |(?<=[IWEF])\d{4}(?:\d{4})? "
    rf"|(?:{_MONTH}) [ \d]?\d |\d\d[- ](?:{_MONTH})[- ]\d\d(?:\d\d)? "
)
# A time with no date counts only at the start of a line: further on it is an ETA or an elapsed time.
TIMESTAMP = rf"(?<![\d:/])(?:{_DATE}|\A|(?<=\A\[)){_TIME}(?:Z|[+-]\d\d:?\d\d\b| [AP]M\b)?(?: 20\d\d(?=[\]:]|$))?"
find_timestamp = re.compile(TIMESTAMP).search

_PARTS = re.compile(r"(.*?)(\d\d):(\d\d):(\d\d(?:[.,]\d+)?)(Z|[+-][\d:]+| [AP]M)?(?: (\d{4}))?\Z")


class Timestamps:
    """Reads one file's timestamps, and fills in a missing year or day from when the file was written."""

    __slots__ = ("_last", "_minute", "_minute_began", "written")

    def __init__(self) -> None:
        self.written = 0.0  # when the file was last written; the caller keeps this up to date
        self._minute: tuple[str | None, ...] = ()
        self._minute_began: float | None = None
        self._last = 0.0

    def read(self, text: str) -> float | None:
        """Returns the Unix time of text that `find_timestamp` matched, or None if it is not a valid time."""
        parts = _PARTS.match(text)
        if not parts:
            return None
        minute = parts.group(1, 2, 3, 5, 6)
        if minute != self._minute:
            self._minute = minute
            try:
                self._minute_began = self._last = self._start_of_minute(*minute)
            except (ValueError, OverflowError, OSError):
                self._minute_began = None
        return None if self._minute_began is None else self._minute_began + float(parts[4].replace(",", "."))

    def _start_of_minute(self, date: str, hours: str, minutes: str, suffix: str | None, year: str | None) -> float:
        hour, zone = int(hours), None
        if suffix and suffix.endswith("M"):
            hour = hour % 12 + (12 if "P" in suffix else 0)
        elif suffix:
            offset = timedelta() if suffix == "Z" else timedelta(hours=int(suffix[1:3]), minutes=int(suffix[-2:]))
            zone = timezone(-offset if suffix[0] == "-" else offset)
        written = datetime.fromtimestamp(self.written, zone)
        if not date:
            moment = written.replace(hour=hour, minute=int(minutes), second=0, microsecond=0).timestamp()
            # The day is the one that puts the time nearest to the previous timestamp or, for the first timestamp,
            # within the 24 hours before the file was written.
            near = self._last or self.written - DAY / 2 + CLOCK_SLACK
            return moment + DAY * round((near - moment) / DAY)
        date_year, month, day = _parse_date(date)
        if date_year or year:
            return datetime(date_year or int(year or 0), month, day, hour, int(minutes), tzinfo=zone).timestamp()
        # The year is the latest one that does not put the line in the future.
        soon = written + DATE_SLACK
        latest = soon.year - ((month, day) > (soon.month, soon.day))
        latest -= latest % 4 if (month, day) == (2, 29) else 0
        return datetime(latest, month, day, hour, int(minutes), tzinfo=zone).timestamp()


def _parse_date(date: str) -> tuple[int | None, int, int]:
    """Returns the year, the month and the day. The year is None if the date has none."""
    fields = re.findall(r"\d+", date)
    numbers = [int(field) for field in fields]
    if name := re.search(_MONTH, date):
        return (2000 + numbers[1] % 100 if numbers[1:] else None), _MONTHS.index(name[0]) + 1, numbers[0]
    if len(fields) == 1:  # glog prints MMDD or YYYYMMDD
        return numbers[0] // 10000 or None, numbers[0] // 100 % 100, numbers[0] % 100
    if len(fields) == 2:
        return None, numbers[0], numbers[1]
    if len(fields[0]) == 4 or (len(fields[2]) == 2 and "-" in date):
        return numbers[0] + (2000 if numbers[0] < 100 else 0), numbers[1], numbers[2]
    month, day = numbers[:2] if numbers[0] <= 12 and "/" in date else (numbers[1], numbers[0])
    return 2000 + numbers[2] % 100, month, day
