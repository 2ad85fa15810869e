"""Says what to do about a run's largest loss of time, and what that would give back."""

from collections.abc import Callable
from math import sqrt

from stepwatch.time_use.account import Use
from stepwatch.time_use.books import Books
from stepwatch.time_use.ledger import STEP_USES
from stepwatch.units import duration, roughly

LEAST_SHARE, LEAST_SECONDS = 0.05, 10.0  # of the wall time; a smaller loss is not worth a sentence
LEAST_STEPS_SHARE = 0.5  # of its start-up, that a run must have spent on steps before its start-up is held against it
INTERVALS = tuple(60 * minutes for minutes in (1, 2, 5, 10, 15, 20, 30, 60, 120, 240, 480))  # that people save at
SAVES_IN_LOSS = 3  # where the cost of a checkpoint is not known, this many are advised within a usual loss


def advice_on(books: Books) -> str:
    seconds, wall = books.ledger.seconds, books.ledger.wall_seconds
    for use in sorted(_ADVICE.keys() & seconds.keys(), key=lambda use: -seconds[use]):
        if seconds[use] < max(LEAST_SHARE * wall, LEAST_SECONDS):
            break
        if advice := _ADVICE[use](books, seconds[use], f"{seconds[use] / wall:.0%} of the time"):
            return advice
    return ""


def _data_wait(books: Books, lost: float, share: str) -> str:
    return (
        f"Waiting for data takes {share}. A loader that keeps up, with more workers or faster storage, "
        f"would give back up to {duration(lost)}."
    )


def _slowdown(books: Books, lost: float, share: str) -> str:
    return f"Slow steps took {share}. Removing the cause that their finding names would give back {duration(lost)}."


def _stall(books: Books, lost: float, share: str) -> str:
    return (
        f"Stalls took {share}. An alert, or a timeout that restarts the job, "
        f"would give back most of those {duration(lost)}."
    )


def _evaluation(books: Books, lost: float, share: str) -> str:
    return (
        f"Evaluation takes {share}. Evaluating half as often, or on half the data, "
        f"would give back {duration(lost / 2)}."
    )


def _checkpoint(books: Books, lost: float, share: str) -> str:
    each = f", {duration(lost / books.checkpoints)} each" if books.checkpoints else ""
    # Saving less often loses more at each resume.
    less_often = "" if books.resumes else f", and saving half as often {duration(lost / 2)}"
    return (
        f"Checkpoints take {share}{each}. Saving in the background would give back up to {duration(lost)}{less_often}."
    )


def _startup(books: Books, lost: float, share: str) -> str:
    attempts = books.ledger.periods[-1].attempt
    if _step_seconds(books) < LEAST_STEPS_SHARE * lost:
        return ""
    over = f", over {attempts} attempts" if attempts > 1 else ""
    return (
        f"Start-up took {share}{over}. Keeping prepared data and compiled code from one start to the next "
        f"would give back up to {duration(lost)}."
    )


def _down(books: Books, lost: float, share: str) -> str:
    if not books.interruptions:
        return ""  # it was started again after it had finished
    return (
        f"The run was down between attempts for {share}. Restarting it automatically, and without a new wait "
        f"in the queue, would give back up to {duration(lost)}."
    )


def _redone(books: Books, lost: float, share: str) -> str:
    """A failure comes halfway between two checkpoints on average, and the further checkpoints take time too."""
    resumes, steps, saving = max(books.resumes, 1), _step_seconds(books), books.ledger.seconds.get("checkpoint", 0.0)
    start = f"{'Resumes' if resumes > 1 else 'A resume'} redid {duration(lost)}, {share}."
    each = saving / books.checkpoints if books.checkpoints else 0.0
    # Young's formula gives the interval at which checkpoints and redone steps together cost least.
    best = sqrt(2 * each * steps / resumes) if each else lost / resumes / SAVES_IN_LOSS
    interval = min(INTERVALS, key=lambda one: max(one / best, best / one))
    kept, further = lost - resumes * interval / 2, max(steps / interval * each - saving, 0.0)
    if kept - further < LEAST_SHARE * lost:
        return f"{start} Saving more often would cost as much as it keeps, so look to what ended the attempts."
    price = f", for {duration(further)} more of saving" if further >= LEAST_SHARE * kept else ""
    return f"{start} Saving every {roughly(interval)} would have kept about {duration(kept)}{price}."


def _step_seconds(books: Books) -> float:
    return sum(books.ledger.seconds.get(use, 0.0) for use in (*STEP_USES, "redone"))


_ADVICE: dict[Use, Callable[[Books, float, str], str]] = {
    "data_wait": _data_wait,
    "slowdown": _slowdown,
    "startup": _startup,
    "evaluation": _evaluation,
    "checkpoint": _checkpoint,
    "stall": _stall,
    "redone": _redone,
    "down": _down,
}
