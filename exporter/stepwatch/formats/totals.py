"""Finds the total among several losses, by its name or because it is the sum of the others."""

from collections.abc import Sequence
from decimal import Decimal
from math import isfinite

MAX_TERMS = 24  # of one line that are looked at, since the work grows with their square
MAX_ROUNDING = 0.02  # of the total; figures that are printed more coarsely add up by chance too often
FLOAT_ERROR = 1e-4  # of the total; the terms were added in single or half precision, however many digits they show

_TOTAL_WORDS = frozenset("total tot sum all overall combined".split())


def total_by_name(keys: dict[int, str]) -> int | None:
    """Returns the index of the one key that says `total`, or that all others extend, as `g/l1_loss` does `g/loss`."""
    words = {index: set(key.split("_")) for index, key in keys.items()}
    named = [index for index, own in words.items() if own & _TOTAL_WORDS]
    general = [index for index, own in words.items() if all(own < words[other] for other in words.keys() - {index})]
    found = named or general
    return found[0] if len(found) == 1 else None


def total_by_sum(printed: Sequence[str]) -> int | None:
    """Returns the index of the number that two or more of those around it add up to."""
    values = [float(text) for text in printed[:MAX_TERMS]]
    if not all(map(isfinite, values)):
        return None
    # A number such as `0` or `0.0` is exact, or says nothing of how the others are rounded.
    errors = [0.5 * _last_place(text) if value else 0 for text, value in zip(printed, values, strict=False)]
    found = []
    for index, total in enumerate(values):
        before, after = range(index - 1, -1, -1), range(index + 1, len(values))
        for others in before, after, (*before, *after):
            added, error, terms = 0.0, errors[index] + FLOAT_ERROR * abs(total), 0
            for other in others:
                added, error, terms = added + values[other], error + errors[other], terms + bool(values[other])
                if terms > 1 and abs(added - total) <= error <= MAX_ROUNDING * abs(total):
                    found.append((terms, abs(total), index))
    return max(found)[-1] if found else None


def _last_place(text: str) -> float:
    return float(Decimal(1).scaleb(Decimal(text).as_tuple().exponent))  # type: ignore[arg-type]
