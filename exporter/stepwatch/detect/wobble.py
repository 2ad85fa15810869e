"""Tells a wobble, which is of a piece with how a run's speed has always wandered, from a slowdown."""

from math import log

from stepwatch.detect.baseline import BLOCK, WANDER_BLOCKS, Baseline

GREATEST_RATIO = 1.15  # to the baseline
WANDERS = 2.5  # times the wander, since a short episode goes further than the long blocks that the wander is taken from
# From this ratio it is a slowdown after all once it has lasted for this share of the run before, within these numbers
# of reports. The ratio is under 1.1, so that steps which are 10% slower count even while the wander is at a low.
LASTING_RATIO, LASTING_SHARE, LEAST_LASTING, MOST_LASTING = 1.08, 0.25, 60, 600


def is_wobble(ratio: float, reports: int, baseline: Baseline) -> bool:
    """For an episode that is `ratio` times the baseline now, and was found so many reports ago."""
    patience = min(max(LASTING_SHARE * baseline.samples, LEAST_LASTING), MOST_LASTING)
    if ratio >= LASTING_RATIO and reports >= patience:
        return False
    if ratio < LASTING_RATIO and baseline.samples < WANDER_BLOCKS * BLOCK:
        return True  # too little is known of the run to warn of so little
    # More than the greatest ratio is a wobble only as far as the run has been before, as with images of changing size.
    return log(ratio) <= baseline.wander * (WANDERS if ratio <= GREATEST_RATIO else 1 / 2)
