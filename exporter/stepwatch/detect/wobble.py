"""Tells a wobble, which is of a piece with how a run's speed has always wandered, from a slowdown."""

from math import log

from stepwatch.detect.baseline import Baseline

GREATEST_RATIO = 1.15  # to the baseline; anything more is a slowdown, however the run wanders
WANDERS = 2.5  # times the wander, since a short episode goes further than the long blocks that the wander is taken from
# From this ratio it is a slowdown after all once it has lasted for this share of the run before, within these numbers
# of reports. The ratio is under 1.1, so that steps which are 10% slower count even while the wander is at a low.
LASTING_RATIO, LASTING_SHARE, LEAST_LASTING, MOST_LASTING = 1.08, 0.25, 60, 600


def is_wobble(ratio: float, reports: int, baseline: Baseline) -> bool:
    """For an episode that is `ratio` times the baseline now, and was found so many reports ago."""
    patience = min(max(LASTING_SHARE * baseline.samples, LEAST_LASTING), MOST_LASTING)
    if ratio > GREATEST_RATIO or (ratio >= LASTING_RATIO and reports >= patience):
        return False
    return log(ratio) <= WANDERS * baseline.wander
