"""Reads the date of a timestamp, and settles whether a file's `04/12/2026` is in April or in December."""

import re
from collections import Counter
from contextlib import suppress
from datetime import date, timedelta

MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")

# How far a date may lie from the day on which its file was written, and still count as that day. The logger may be in
# another time zone.
SLACK = timedelta(days=2)
# Consecutive dates that are further apart are a jump. A midnight that is read in the wrong order takes 28 days or more.
LONGEST_PAUSE = timedelta(days=14)
IMPOSSIBLE_JUMPS = 2  # that an order is charged for a date that it cannot read, so that one stray date decides nothing
FUTURE_RARITY = 100  # only a wrong clock dates a line after its file was written

# The orders in which each shape of date is printed, and how many times rarer each is taken to be than the first. In a
# shape, `9` is a number of one or two digits, `Y` is one of four, and `b` is a month's name.
_ORDERS: dict[str, dict[str, int]] = {
    "9/9/Y": {"mdy": 1, "dmy": 10},
    "9-9-Y": {"dmy": 1, "mdy": 5},
    "9.9.Y": {"dmy": 1, "mdy": 25},
    "9/9/9": {"mdy": 1, "dmy": 10, "ymd": 50},  # Spark prints the last
    "9-9-9": {"ymd": 1, "dmy": 5, "mdy": 5},
    "9.9.9": {"dmy": 1, "ymd": 5, "mdy": 25},
    "9/9": {"md": 1, "dm": 100},  # MMEngine, detectron2 and Paddle print the first, and Gaussian splatting the second
    "9-9": {"md": 1, "dm": 100},
    "9-b-9": {"dmy": 1, "ymd": 25},
}
_FIELD = re.compile(r"\d+|[A-Za-z]{3}")


class Dates:
    """Reads one file's dates."""

    __slots__ = ("_series",)

    def __init__(self) -> None:
        self._series: dict[str, _Series] = {}  # by shape, since a job and its launcher each print their own

    def copy(self) -> "Dates":
        other = Dates()
        other._series = {shape: series.copy() for shape, series in self._series.items()}
        return other

    def read(self, text: str, year: int | None, written: date) -> tuple[date, bool]:
        """Returns the date, and whether it shows that those before it were read too early.

        `year` is one that is printed after the time. Raises ValueError if the text is no date in any order.
        """
        fields = _FIELD.findall(text)
        if len(fields) == 1:  # glog prints MMDD or YYYYMMDD
            fields = [part for part in (fields[0][:-4], fields[0][-4:-2], fields[0][-2:]) if part]
        elif orders := _ORDERS.get(shape := _shape_of(text, fields)):
            series = self._series.get(shape) or self._series.setdefault(shape, _Series(orders))
            return series.read(fields, year, written)
        order = "md" if not fields[2:] else "dmy" if fields[1] in MONTHS else "ymd"
        return _date_of(fields, order, year, written), False


class _Series:
    """Follows the dates of one shape in every order that they may have, and reads each in the likeliest."""

    __slots__ = ("_chosen", "_fields", "_jumps", "_rarities", "_readings")

    def __init__(self, rarities: dict[str, int]) -> None:
        self._rarities = rarities
        self._jumps: Counter[str] = Counter()  # by order
        self._fields: list[str] = []  # of the last date
        self._readings: dict[str, date] = {}  # of the last date, by order
        self._chosen = ""

    def copy(self) -> "_Series":
        other = _Series(self._rarities)
        other._jumps.update(self._jumps)
        other._fields, other._readings, other._chosen = self._fields, self._readings, self._chosen
        return other

    def read(self, fields: list[str], year: int | None, written: date) -> tuple[date, bool]:
        if fields == self._fields:
            return self._readings[self._chosen], False
        before, chosen_before = self._readings, self._chosen
        self._add(fields, year, written)
        self._chosen = min(self._readings, key=lambda order: self._unlikeliness(order, written))
        was_early = self._chosen in before and before[self._chosen] > before[chosen_before]
        return self._readings[self._chosen], was_early

    def _add(self, fields: list[str], year: int | None, written: date) -> None:
        readings = {}
        for order in self._rarities:
            with suppress(ValueError):
                readings[order] = _date_of(fields, order, year, written)
        if not readings:
            raise ValueError("no such date")
        for order in self._rarities:
            if order not in readings:
                self._jumps[order] += IMPOSSIBLE_JUMPS
            elif before := self._readings.get(order):
                self._jumps[order] += abs(readings[order] - before) > LONGEST_PAUSE
        self._fields, self._readings = fields, readings

    def _unlikeliness(self, order: str, written: date) -> tuple[int, int]:
        """The order with the fewest jumps is the likeliest, and the way on to the file's own day can be one of them.

        Among equals, a rarer order must bring the date that many times nearer to the file's day. So the time of a file
        that was copied long after it was written decides nothing.
        """
        age = written - self._readings[order]
        rarity = self._rarities[order] * (FUTURE_RARITY if age < -SLACK else 1)
        return self._jumps[order] + (abs(age) > SLACK), rarity * max(abs(age.days), 1)


def _shape_of(text: str, fields: list[str]) -> str:
    separator = text[len(fields[0])]
    return separator.join("b" if field in MONTHS else "Y" if len(field) == 4 else "9" for field in fields)


def _date_of(fields: list[str], order: str, year: int | None, written: date) -> date:
    named = dict(zip(order, fields, strict=True))
    month, day = MONTHS.index(named["m"]) + 1 if named["m"] in MONTHS else int(named["m"]), int(named["d"])
    if "y" in named:
        year = int(named["y"]) + (2000 if len(named["y"]) < 4 else 0)
    elif not year:  # the latest one that does not put the line in the future
        soon = written + SLACK
        year = soon.year - ((month, day) > (soon.month, soon.day))
        year -= year % 4 if (month, day) == (2, 29) else 0
    return date(year, month, day)
