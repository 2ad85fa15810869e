"""A comparison as JSON, and its figures in the words that the terminal and the page share."""

from collections.abc import Callable, Mapping
from math import isfinite
from typing import Any, NamedTuple

from stepwatch.comparison.compare import Comparison
from stepwatch.comparison.figures import LEAST_CHANGE, Figure, Kind, Side
from stepwatch.comparison.judgement import Verdict
from stepwatch.comparison.wording import percent
from stepwatch.outputs.run_table import UNKNOWN, date_of
from stepwatch.text.quoting import printable
from stepwatch.units import duration, size

TONES: Mapping[Verdict, str] = {"not_slower": "good", "slower": "critical", "unknown": "warning"}
WHOLE_FROM = 1000  # a larger number is printed without decimals
EXPONENT_FROM = 1e12


class Origin(NamedTuple):
    """Where a run was taken from."""

    name: str  # a log's path as it was given, or else the run's name
    id: int | None = None  # in the history
    ended_at: float | None = None


class Row(NamedTuple):
    """A figure in words."""

    title: str
    a: str
    b: str
    difference: str
    noise: str
    is_beyond_noise: bool


def _number(value: float) -> str:
    text = f"{value:,.0f}" if WHOLE_FROM <= abs(value) < EXPONENT_FROM else f"{value:.4g}"
    return text.replace("nan", "NaN").replace("inf", "infinite")


_FORMATS: Mapping[Kind, Callable[[float], str]] = {
    "seconds": duration,
    "bytes": size,
    "ratio": "{:.0%}".format,
    "number": _number,
    "count": "{:,.0f}".format,
}


def row_of(figure: Figure) -> Row:
    word = _FORMATS[figure.kind]
    a, b = (UNKNOWN if value is None else word(value) for value in (figure.a, figure.b))
    if (difference := figure.difference) is None:
        return Row(printable(figure.title), a, b, "", "", False)
    amount = f"{100 * abs(difference):.1f} points" if figure.kind == "ratio" else word(abs(difference))
    share = f" ({percent(figure.ratio, '+')})" if figure.ratio is not None and figure.kind != "ratio" else ""
    change = "none" if a == b and not figure.is_beyond_noise else f"{'-' if difference < 0 else '+'}{amount}{share}"
    noise = ""
    if figure.margin is not None:
        noise = f"{'beyond' if figure.is_beyond_noise else 'within'} noise"
        margin = word(float(f"{figure.margin:.2g}"))
        noise += f" (±{margin})" if figure.margin > LEAST_CHANGE * abs(figure.a or 0) and margin != word(0) else ""
    return Row(printable(figure.title), a, b, change, noise, bool(figure.is_beyond_noise))


def facts_of(side: Side, origin: Origin) -> list[str]:
    """What tells a run from others of its name."""
    run = side.run
    facts = [] if origin.id is None else [f"run {origin.id}"]
    if origin.ended_at:
        facts.append(f"ended {date_of(origin.ended_at)}")
    facts += [run.state] * (run.state != "unknown")
    facts.append(run.position if run.records else "no step")
    return facts + [f"attempt {run.attempt}"] * (run.attempt > 1)


def comparison_report(comparison: Comparison, origins: tuple[Origin, Origin]) -> dict[str, Any]:
    decisive = comparison.decisive
    return {
        "verdict": comparison.verdict,
        "summary": comparison.summary,
        "advice": comparison.advice or None,
        "slowdown_ratio": decisive and decisive.ratio,
        "noise_ratio": decisive.margin / decisive.a if decisive and isfinite(decisive.margin) else None,
        "threshold_ratio": comparison.threshold,
        "a": _side_report(comparison.a, origins[0]),
        "b": _side_report(comparison.b, origins[1]),
        "figures": {figure.name: _figure_report(figure) for figure in comparison.figures},
        "warnings": list(comparison.warnings),
        "scope": list(comparison.scope),
    }


def _side_report(side: Side, origin: Origin) -> dict[str, Any]:
    run, parts = side.run, side.compared
    return {
        "name": run.name,
        "path": run.files[0] if run.files else None,
        "id": origin.id,
        "ended_at": origin.ended_at,
        **{name: getattr(run, name) for name in ("state", "attempt", "step", "epoch", "batch_size", "gpu_count")},
        "timing": run.basis,
        "compared": {"by": side.series.axis, "from": parts[0].start, "to": parts[-1].end} if parts else None,
    }


def _figure_report(figure: Figure) -> dict[str, Any]:
    return {
        "a": figure.a,
        "b": figure.b,
        "difference": figure.difference,
        "difference_ratio": figure.ratio,
        "noise": figure.margin,
        "is_beyond_noise": figure.is_beyond_noise,
    }
