"""Compares two runs."""

from typing import NamedTuple

from stepwatch.comparison.figures import Figure, Side, figures_of
from stepwatch.comparison.judgement import DEFAULT_THRESHOLD, Verdict, judge
from stepwatch.comparison.noise import Difference
from stepwatch.comparison.series import both_series, select
from stepwatch.comparison.wording import Wording
from stepwatch.views import RunView


class Comparison(NamedTuple):
    a: Side
    b: Side
    threshold: float
    verdict: Verdict
    summary: str  # the verdict, in one sentence
    advice: str  # what would help, if the verdict is unknown
    decisive: Difference | None  # the times that the verdict rests on
    warnings: tuple[str, ...]  # what may matter more than the verdict
    scope: tuple[str, ...]  # what was compared
    figures: tuple[Figure, ...]


def compare(run_a: RunView, run_b: RunView, threshold: float = DEFAULT_THRESHOLD) -> Comparison:
    """`threshold` is the least slowdown that counts, as a share of A's step time."""
    series_a, series_b = both_series(run_a, run_b)
    chosen = select(series_a, series_b)
    judgement = judge(series_a, series_b, chosen, threshold)
    a, b = Side(run_a, series_a, chosen.a), Side(run_b, series_b, chosen.b)
    figures = figures_of(a, b, judgement.times)
    wording = Wording(a, b, judgement, figures, threshold)
    warnings, scope = tuple(wording.warnings()), tuple(wording.scope(chosen.is_at_equal_steps))
    summary, advice = wording.summary()
    return Comparison(
        a, b, threshold, judgement.verdict, summary, advice, judgement.decisive, warnings, scope, tuple(figures)
    )
