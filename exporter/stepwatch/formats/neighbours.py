"""Corrects the meaning of a value by the values beside it on the line."""

from collections.abc import Sequence
from itertools import pairwise

from stepwatch.formats.tokens import Slot
from stepwatch.formats.vocabulary import EVALUATION, IGNORED, LOSSES, STEP_NOUNS, VOCABULARY, Meaning
from stepwatch.units import SECONDS

_HELD_OUT_LOSS = Meaning("held_out_loss")
_TIMES = ("time", "step_seconds")
_BEFORE_INTERVAL = frozenset("for per last past every".split())
_INDEXES = frozenset("i idx index ite b bt minibatch_idx".split())
_TRAINING = frozenset(("train", "tr", "training"))


def correct_by_neighbours(slots: Sequence[Slot], meanings: list[Meaning]) -> None:
    """Changes `meanings` in place."""
    for index, (before, slot) in enumerate(pairwise(slots), 1):
        if before.key[-1:] == ("e",) and before.shape == "integer" and meanings[index].field == "step":
            meanings[index - 1] = VOCABULARY["ep"]  # `E 3 | it 20`
        elif slot.separator and slot.shape == before.shape == "integer" and _names_both_counters(before):
            meanings[index - 1 : index + 1] = VOCABULARY["epoch"], VOCABULARY["step"]
        elif slot.separator == "/" and _names_both_losses(before):
            meanings[index - 1 : index + 1] = VOCABULARY["loss"], _HELD_OUT_LOSS
        elif _is_index_in_epoch(slot, meanings[index - 1], meanings[index]):
            meanings[index] = VOCABULARY["batch"]
        elif before.key[-1:] == ("iteration",) and slot.key == ("step",) and _has_limit(slots, index):
            meanings[index - 1] = VOCABULARY["ep"]  # an iteration of many steps is a pass over the data
        elif slot.separator in (" ", ":") and _is_counter_before_loss(before, slot):
            is_training = meanings[index - 1].field in LOSSES
            meanings[index - 1 : index + 1] = VOCABULARY["step"], meanings[index - 1] if is_training else _HELD_OUT_LOSS
        elif slot.separator == "|" and (before.key[-1:], before.separator, slot.shape) == (("epoch",), "[", "integer"):
            meanings[index] = VOCABULARY["total_epochs"]  # `Epoch [3 | 10]`
        elif slot.key == ("to",) and slot.shape == "integer" and meanings[index - 1].field in ("step", "batch"):
            meanings[index - 1 : index + 1] = IGNORED, meanings[index - 1]  # a range, whose last step has just run
        else:
            _find_span(slots, meanings, index)
    fields = {meaning.field for meaning in meanings}
    for index, slot in enumerate(slots):
        if "data_seconds" in fields and slot.shape == "real" and not slot.unit:
            if slot.key[-1:] in (("batch",), ("iter",)):
                meanings[index] = Meaning("step_seconds", 1, "s")  # `Data 0.01 Batch 0.41`
        elif meanings[index] == VOCABULARY["steps"] and VOCABULARY["episode"] in meanings:
            meanings[index] = IGNORED  # the episode's length


def _parts(slot: Slot) -> list[str]:
    return [part for part in "_".join(slot.key[-3:]).split("_") if part != "and"]


def _has_limit(slots: Sequence[Slot], index: int) -> bool:
    return index + 1 < len(slots) and slots[index + 1].separator == "/"


def _is_index_in_epoch(slot: Slot, before: Meaning, own: Meaning) -> bool:
    """Whether this is the 20 of `epoch 3 idx 20`."""
    return before.field == "epoch" and not own.field and slot.shape == "integer" and "_".join(slot.key) in _INDEXES


def _is_counter_before_loss(slot: Slot, following: Slot) -> bool:
    """Whether this is the 20 of `Train loss 20 0.41`."""
    names_phase = not (_TRAINING | EVALUATION).isdisjoint(slot.key[-2:-1])
    return names_phase and slot.key[-1] == "loss" and (slot.shape, following.shape) == ("integer", "real")


def _names_both_counters(slot: Slot) -> bool:
    """Whether a key such as `epoch and step` stands before two numbers."""
    return _parts(slot)[-2:-1] == ["epoch"] and _parts(slot)[-1] in STEP_NOUNS and "and" in slot.key


def _names_both_losses(slot: Slot) -> bool:
    """Whether a key such as `train/val loss` stands before two numbers."""
    parts = _parts(slot)[-3:]
    return len(parts) == 3 and parts[0] in _TRAINING and parts[1] in EVALUATION and parts[2] == "loss"


def _find_span(slots: Sequence[Slot], meanings: list[Meaning], index: int) -> None:
    """Finds a time that is said to be that of several steps: `4.1 s per 10 steps`, `last 10 steps took 4.1 s`."""
    before, slot = slots[index - 1], slots[index]
    if meanings[index - 1].field in _TIMES and slot.shape == "integer" and slot.unit in STEP_NOUNS:
        count, time = index, index - 1
        is_span = slot.separator == "/" or not _BEFORE_INTERVAL.isdisjoint(slot.key)
    elif before.shape == "integer" and slot.shape == "real" and (before.unit or "".join(slot.key[:1])) in STEP_NOUNS:
        count, time = index - 1, index
        follows_loss = any(meaning.field in LOSSES for meaning in meanings[:count])
        is_unnamed = follows_loss and not before.key and before.separator not in ("/", "(", "[")
        is_time = meanings[time].field in _TIMES or slot.unit in SECONDS or "time" in before.key
        is_span = is_time and (is_unnamed or not _BEFORE_INTERVAL.isdisjoint(before.key[-1:]))
    else:
        return
    if is_span:
        meanings[count], meanings[time] = IGNORED, Meaning("span_seconds", 1, slots[time].unit or "s")
