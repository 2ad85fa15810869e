"""Recognises a JSON or CSV log as a copy of a text log, by its name or by the losses that both report."""

from stepwatch.formats.values import rounding_error
from stepwatch.runs.naming import are_near, share_stem
from stepwatch.runs.run import Run

AGREEMENTS = 3


def is_copy(table: Run, log: Run) -> bool:
    if table.records and share_stem(table.main.file, log.main.file):
        return True
    if not are_near(table.main.file.path, log.main.file.path):
        return False
    # One of the two may count steps from 0.
    for offset in 0, 1:
        pairs = [
            (loss, log.opening[step + offset]) for step, loss in table.opening.items() if step + offset in log.opening
        ]
        agreeing = {exact for exact, printed in pairs if _rounds_to(exact, printed)}
        if len(agreeing) >= max(AGREEMENTS, 0.9 * len({exact for exact, _ in pairs})):
            return True
    return False


def _rounds_to(exact: float, printed: float) -> bool:
    return abs(exact - printed) <= min(0.55 * rounding_error(f"{printed:.10f}".rstrip("0")), 0.01 * abs(printed))
