"""Renders Prometheus's text format. prometheus_client's own rendering is too slow for the series of 1,000 runs."""

from collections.abc import Iterable
from functools import cache
from math import isfinite

from prometheus_client.utils import floatToGoString

from stepwatch.metric import Family


def render(families: Iterable[Family]) -> str:
    """The families as text. A series whose value is None is left out, and so is a family with no series."""
    lines = []
    for metric, series in families:
        name, labels = metric.name, metric.labels
        # Adding 0 turns a bool into 0 or 1.
        samples = [
            f"{name}{_label_text(labels, values)} {value + 0 if isfinite(value) else floatToGoString(value)}\n"  # type: ignore[no-untyped-call]
            for values, value in series
            if value is not None
        ]
        if samples:
            lines += [f"# HELP {name} {metric.help}\n# TYPE {name} {metric.type}\n", *samples]
    return "".join(lines)


def forget_old_labels(series: int) -> None:
    """Empties the cache of label texts if it has more entries than the page just rendered had `series`.

    This keeps the labels of runs that are gone from piling up.
    """
    if _label_text.cache_info().currsize > series:
        _label_text.cache_clear()


@cache
def _label_text(names: tuple[str, ...], values: tuple[str, ...]) -> str:
    escaped = (value.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n") for value in values)
    pairs = [f'{name}="{value}"' for name, value in zip(names, escaped, strict=True) if value]
    return "{" + ",".join(pairs) + "}" if pairs else ""
