"""Recognises a JSON or CSV log as a copy of a text log, by its name or by the losses that both report."""

from stepwatch.formats.values import rounding_error
from stepwatch.runs.facts import RunFacts
from stepwatch.runs.naming import are_near, share_stem

# This many different losses must agree, and this share of all that both logs give, which chance does not bring about.
LEAST_AGREEING, AGREEING_SHARE = 3, 0.9
ROUNDING = 0.55  # of the last printed digit: a half, and a little for floating point
GREATEST_DIFFERENCE = 0.01  # of the loss, or a loss printed with one digit would agree with almost anything


def is_copy(table: RunFacts, text: RunFacts) -> bool:
    if table.records and share_stem(table.main_log.file, text.main_log.file):
        return True
    if not are_near(table.main_log.file.path, text.main_log.file.path):
        return False
    printed = text.first_losses
    for offset in 0, 1:  # one of the two may count steps from 0
        pairs = [
            (loss, printed[step + offset]) for step, loss in table.first_losses.items() if step + offset in printed
        ]
        agreeing = {exact for exact, rounded in pairs if _rounds_to(exact, rounded)}
        if len(agreeing) >= max(LEAST_AGREEING, AGREEING_SHARE * len({exact for exact, _ in pairs})):
            return True
    return False


def _rounds_to(exact: float, printed: float) -> bool:
    last_digit = rounding_error(f"{printed:.10f}".rstrip("0"))
    return abs(exact - printed) <= min(ROUNDING * last_digit, GREATEST_DIFFERENCE * abs(printed))
