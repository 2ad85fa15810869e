"""Averages that are robust against outliers."""

from collections.abc import Iterable


def middle(values: Iterable[float]) -> float:
    """The mean of the middle half. Unlike a median, it does not flip between the ticks of a coarse clock."""
    ordered = sorted(values)
    cut = (len(ordered) + 1) // 4
    kept = ordered[cut : len(ordered) - cut]
    return sum(kept) / len(kept)
