"""Recognises a JSON or CSV log as a copy of a text log, by the losses that both report."""

from stepwatch.formats.values import rounding_error
from stepwatch.runs.facts import RunFacts

# This many different losses must agree, and this share of all that both logs give, which chance does not bring about.
LEAST_AGREEING, AGREEING_SHARE = 3, 0.9
ROUNDING = 0.55  # of the last printed digit: a half, and a little for floating point
GREATEST_DIFFERENCE = 0.01  # of the loss, or a loss printed with one digit would agree with almost anything


def have_same_losses(table: RunFacts, text: RunFacts) -> bool:
    # One of the two may count steps from 0.
    return any(_agree(table.first_losses, text.first_losses, offset) for offset in (0, 1))


def _agree(exact_losses: dict[float, float], printed_losses: dict[float, float], offset: int) -> bool:
    agreeing: set[float] = set()
    differing: set[float] = set()
    for step, exact in reversed(exact_losses.items()):  # the runs of a sweep begin alike
        if (printed := printed_losses.get(step + offset)) is not None:
            (agreeing if _rounds_to(exact, printed) else differing).add(exact)
            if len(differing) > len(agreeing) + LEAST_AGREEING:
                return False
    return len(agreeing) >= max(LEAST_AGREEING, AGREEING_SHARE * len(agreeing | differing))


def _rounds_to(exact: float, printed: float) -> bool:
    difference = abs(exact - printed)
    if difference > GREATEST_DIFFERENCE * abs(printed):
        return False
    return difference <= ROUNDING * rounding_error(f"{printed:.10f}".rstrip("0"))
