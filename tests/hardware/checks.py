"""A row of the table of results."""

from typing import NamedTuple


class Check(NamedTuple):
    name: str
    passed: bool | None  # None: there is nothing to judge it by
    detail: str = ""
    is_measurement: bool = False  # it depends on the machine's timing, so a rehearsal does not judge it


def close_to(name, ours, truth, tolerance, source):
    """Compares one of stepwatch's figures with the one that `source` gives."""
    if ours is None:
        return Check(name, False, f"stepwatch has no figure; {source} {truth:.4g}")
    return Check(name, abs(ours - truth) <= tolerance, f"{ours:.4g}; {source} {truth:.4g}", is_measurement=True)
