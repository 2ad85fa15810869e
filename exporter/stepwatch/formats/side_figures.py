"""Finds an epoch's time and a held-out loss among a line's values. Both are often on a line that is no report."""

from collections.abc import Iterator

from stepwatch.formats.counters import Chosen
from stepwatch.formats.meanings import HELD_OUT, names_loss
from stepwatch.formats.tokens import Slot
from stepwatch.formats.vocabulary import ASIDE, EVALUATION, LOSSES, STEP_NOUNS, Meaning
from stepwatch.units import SECONDS

_TIME_WORDS = frozenset("time dur took takes taken duration elapsed runtime spent secs seconds".split())
_RUNNING_CLOCK_WORDS = frozenset("total elapsed wall cumulative overall".split())
# A duration with one of these in its key is that of something other than the epoch.
_OTHER_DURATIONS = (
    EVALUATION
    | ASIDE
    | STEP_NOUNS
    | frozenset(
        "eta etc left remain remaining estimated expected need finish data load loader io forward backward infer "
        "sample sampling image per avg average mean max min limit sleep sleeping wait waiting timeout start".split()
    )
)


def held_out_slots(slots: tuple[Slot, ...]) -> Iterator[bool]:
    """Yields for each value whether the last words before it that name a phase name an evaluation."""
    is_held_out = False
    for slot in slots:
        if slot.context or (slot.key and slot.key[-1].startswith("train")):
            is_held_out = slot.context == "evaluation"
        yield is_held_out


def find_held_out_loss(slots: tuple[Slot, ...], meanings: list[Meaning]) -> Chosen:
    """Chooses the loss of a validation or a test. Of several, the one with the shortest key is taken for the total."""
    found = [
        (len(_words_of(slot, last=1)) if meaning is HELD_OUT else 2 + (meaning.field != "loss"), index)
        for index, (slot, meaning, is_held_out) in enumerate(zip(slots, meanings, held_out_slots(slots), strict=True))
        if (names_loss(slot.key[-1]) if meaning is HELD_OUT else is_held_out and _is_loss(slot, meaning))
        and slot.shape in ("real", "integer")
        and slot.context != "aside"
        and _words_of(slot).isdisjoint(("best", "min", "lowest"))
    ]
    return {"held_out_loss": (min(found)[1], Meaning("held_out_loss"))} if found else {}


def find_epoch_time(slots: tuple[Slot, ...], meanings: list[Meaning], chosen: Chosen) -> Chosen:
    """Chooses the epoch's duration on a line that counts epochs and no steps, whatever the duration is called."""
    shows_training = not chosen.keys().isdisjoint(LOSSES) or any(slot.context == "training" for slot in slots)
    found = []
    for index, (slot, meaning, is_held_out) in enumerate(zip(slots, meanings, held_out_slots(slots), strict=True)):
        words = _words_of(slot, last=2)
        if meaning.field not in ("", "time", "clock_seconds") or slot.shape == "stamp" or slot.separator == "<":
            continue
        if (is_held_out and not shows_training) or slot.context == "aside" or not words.isdisjoint(_OTHER_DURATIONS):
            continue
        if slot.shape == "clock" and slot.key[-1:] == ("at",):  # a time of day
            continue
        is_named = bool(meaning.field and slot.key) or not words.isdisjoint(_TIME_WORDS)
        has_unit = slot.unit in SECONDS or slot.shape == "clock"
        # A duration without a name that stands before the epoch is the logger's own clock.
        if (is_named and (has_unit or not slot.unit)) or (has_unit and index > chosen["epoch"][0]):
            unit = slot.unit or meaning.unit or "s"
            found.append((not words.isdisjoint(_RUNNING_CLOCK_WORDS), not is_named, index, unit))
    if not found:
        return {}
    *_, index, unit = min(found)
    times: Chosen = {"epoch_seconds": (index, Meaning("epoch_seconds", 0, unit))}
    if (later := _evaluations_time(slots, index)) is not None:
        times["evaluation_seconds"] = later, Meaning("evaluation_seconds", 0, slots[later].unit or "s")
    return times


def _evaluations_time(slots: tuple[Slot, ...], first: int) -> int | None:
    """Finds the second time in `Epoch 3 [9.7 s] val 0.56 [5.4 s]` or `train time 9.7 val time 5.4`."""
    for index, slot in enumerate(slots[first + 1 :], first + 1):
        words = _words_of(slot, last=2)
        are_bare = not (slot.key or slots[first].key) and slot.unit in SECONDS and slot.separator.endswith("[")
        is_named = not (words.isdisjoint(EVALUATION) or words.isdisjoint(_TIME_WORDS))
        if are_bare or (is_named and any(word.startswith("train") for word in _words_of(slots[first]))):
            return index
    return None


def _is_loss(slot: Slot, meaning: Meaning) -> bool:
    return meaning.field in LOSSES or (slot.key[-2:-1] == ("loss",) and slot.key[-1] in EVALUATION)


def _words_of(slot: Slot, last: int = 3) -> set[str]:
    return {part for word in slot.key[-last:] for part in word.split("_")}
