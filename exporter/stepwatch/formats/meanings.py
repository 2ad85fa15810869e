"""Works out what each value of a line means, from its key and its unit."""

from collections.abc import Collection
from itertools import pairwise

from stepwatch.formats.families import Family
from stepwatch.formats.neighbours import correct_by_neighbours
from stepwatch.formats.tokens import Slot
from stepwatch.formats.vocabulary import (
    EVALUATION,
    FILLER,
    IGNORED,
    LOSSES,
    QUALIFIERS,
    SAMPLE_NOUNS,
    SCORES,
    STEP_NOUNS,
    TOKEN_NOUNS,
    VOCABULARY,
    Meaning,
)
from stepwatch.units import BYTES, SECONDS

HELD_OUT = Meaning("held_out")  # a validation or test figure
_LOSS_TERM = Meaning("loss_term")
_NOT_A_LOSS = frozenset(
    "scale scaler scaling weight weights coef coeff factor ppl min max std best type fn lossless".split()
)
_NOT_A_LEARNING_RATE = frozenset(
    "min max init initial start end warmup decay scale mult gamma factor step steps drop".split()
)
_NOT_HOST_MEMORY_IN_USE = frozenset("gpu cuda video device available avail system".split())
_NOT_A_COUNTER = frozenset("lr time end stop print display drop n diffusion sample sampling inner sub".split())
_DATA_WORDS = frozenset(("data", "load", "loading", "fetch", "io"))
_ETA_WORDS = frozenset(("eta", "etc", "finish", "estimated", "expected"))
_TIME_WORDS = frozenset(("time", "elapsed", "duration"))
_NOT_THE_EPOCHS = EVALUATION | _ETA_WORDS | {"remaining", "left", "data", "step", "batch"}
_AVERAGE_WORDS = frozenset(("avg", "average", "mean"))
_KEY_UNITS = frozenset((*SECONDS, *BYTES)) - {"b", "d", "k"}  # these more often name a part of a model


def meanings_of(slots: tuple[Slot, ...], family: Family) -> list[Meaning]:
    """Returns the meaning of each value, corrected by the values beside it."""
    meanings = [_meaning_of(slot, family) for slot in slots]
    for index, (before, slot) in enumerate(pairwise(slots), 1):
        if before.key and slot.separator:
            meanings[index] = family.keys.get(before.key[-1] + slot.separator, meanings[index])
        if slot.separator == "/" and slot.unit in BYTES and not before.unit:  # in `9.4/80 GB` both have the unit
            meanings[index - 1] = _meaning_of(before._replace(unit=slot.unit), family)
        elif slot.separator == "(" and slot.unit in SECONDS and before.unit in SECONDS and not slot.key:
            meanings[index] = IGNORED  # this is the mean of the duration before it
    correct_by_neighbours(slots, meanings)
    return meanings


def _meaning_of(slot: Slot, family: Family) -> Meaning:
    if slot.shape == "stamp":
        return IGNORED if _ETA_WORDS.intersection("_".join(slot.key[-2:]).split("_")) else Meaning("timestamp", 2)
    if slot.shape != "integer" and _names_epochs_time(slot.key):
        return VOCABULARY["epoch_time"]._replace(unit=slot.unit or "s")  # `Time elapsed for this epoch: 0:02:46`
    keyed = _by_key(slot.key, family)
    if keyed is HELD_OUT:
        return keyed
    if keyed and keyed.field == "epoch_seconds" and (slot.key[-1], slot.shape, slot.unit) == ("epoch", "integer", ""):
        return VOCABULARY["epoch"]  # `Time for epoch 3 is 41 s`
    is_vague = keyed is None or keyed.field in ("time", "step_seconds", "loss_term")
    if "/" in slot.unit and (is_vague or slot.unit.endswith("/epoch")):
        return _by_rate(slot.unit)
    if keyed is not None and keyed.field == "samples_per_second" and slot.unit.partition("/")[0] in TOKEN_NOUNS:
        return _by_rate(slot.unit) if "/" in slot.unit else IGNORED  # Paddle's `ips` counts samples or tokens
    if keyed is not None:
        return _with_unit(keyed, slot.unit) if slot.unit and keyed.field else keyed
    if slot.unit in SECONDS and not slot.key:
        return family.keys.get("", Meaning("time", 0))._replace(unit=slot.unit)
    if slot.unit == "%mfu":
        return Meaning("mfu_ratio", 1, "%")
    return VOCABULARY.get(slot.unit, IGNORED) if slot.unit not in SECONDS else IGNORED


def _names_epochs_time(key: tuple[str, ...]) -> bool:
    return key[-1:] == ("epoch",) and not _TIME_WORDS.isdisjoint(key) and _NOT_THE_EPOCHS.isdisjoint(key)


def _with_unit(meaning: Meaning, unit: str) -> Meaning:
    """Adjusts a key's meaning to the unit that is printed after its value."""
    if meaning.field in ("step", "batch") and unit in ("ms", "s", "sec"):
        return Meaning("step_seconds", 2, unit)  # `Step: 41ms`
    if meaning == VOCABULARY["epoch"] and unit in ("s", "sec", "secs", "seconds"):
        return Meaning("epoch_seconds", 1, unit)  # `Time for one epoch: 41 s`
    if meaning == VOCABULARY["tps"] and unit == "s":
        return Meaning("step_seconds", 1, unit)  # here `tps` is the time per step
    if meaning.field == "step" and unit == "k":
        return meaning._replace(unit=unit)
    if meaning.field in ("step", "batch", "epoch") and (unit in SECONDS or unit in BYTES):
        return IGNORED  # this is a duration, or a count that was rounded to millions
    if meaning == VOCABULARY["cost"] and unit in SECONDS:
        return Meaning("time", 1, unit)
    return IGNORED if meaning.field in LOSSES and unit == "%" else meaning._replace(unit=unit)


def _by_rate(unit: str) -> Meaning:
    """Returns the meaning of a unit with a slash, such as `ms/step` or `tokens/s`."""
    head, per = unit.split("/")[:2]
    if head in SECONDS and per in STEP_NOUNS:
        return Meaning("step_seconds", 2, head)
    if head in SECONDS and per == "epoch":
        return Meaning("epoch_seconds", 2, head)
    if SECONDS.get(per) != 1:
        return IGNORED
    if head in STEP_NOUNS:
        return Meaning("rate")
    if head in TOKEN_NOUNS:
        return Meaning("tokens_per_second")
    return Meaning("samples_per_second") if head in SAMPLE_NOUNS or not head else IGNORED


def _by_key(words: tuple[str, ...], family: Family) -> Meaning | None:
    """Looks up the longest known ending of a key's words. The word before that ending may change its meaning."""
    if not words:
        return None
    if EVALUATION.intersection(words[-1].split("_")) and words[-1] not in EVALUATION:
        return HELD_OUT
    for start in range(len(words)):
        meaning = _look_up("_".join(words[start:]), family)
        if meaning is None:
            continue
        before = words[start - 1] if start else ""
        if before in QUALIFIERS and words[start - 1 :] not in (("of", "epoch"), ("start", "epoch")):
            return HELD_OUT if before in EVALUATION else IGNORED
        if meaning.field == "host_memory_bytes" and before in _NOT_HOST_MEMORY_IN_USE:
            return IGNORED
        if meaning.field == "step_seconds" and not _DATA_WORDS.isdisjoint(words[max(start - 2, 0) : start]):
            return meaning._replace(field="data_seconds", preference=1)  # `data time per batch`
        if before and meaning.field == "loss" and words[start:] == ("loss",):
            return _LOSS_TERM  # `cls loss`; it stands for the total if the line has no other
        return IGNORED if before and before != "info" and meaning.field == "time" else meaning
    return _by_parts(words)


def names_loss(key: str) -> bool:
    """Returns whether a key names a loss or a part of one, and not its weight or its scale."""
    parts = key.split("_")
    has_word = any(part.startswith("loss") or part.endswith("loss") for part in parts)
    return (has_word or (parts[0] == "l" and len(parts) > 1)) and _NOT_A_LOSS.isdisjoint(parts)


def _by_parts(words: tuple[str, ...]) -> Meaning | None:
    """Recognises keys that were made up for one model, such as `mask_loss`, `l_pix`, `backbone_lr` and `train_mse`."""
    parts = words[-1].split("_")
    if names_loss(words[-1]):
        return _LOSS_TERM
    if not {"lr", "lr0"}.isdisjoint(parts) and not _NOT_A_LEARNING_RATE.intersection(parts):
        return Meaning("learning_rate", 0)
    if len(parts) == 2 and parts[1] in ("step", "iter") and parts[0] not in QUALIFIERS | _NOT_A_COUNTER:
        return Meaning("step", 0)
    named = "_".join(words[-2:]).split("_")[-2:]
    return Meaning("training_score") if named[0] in ("train", "training") and named[-1] in SCORES else None


def _units_of(meaning: Meaning) -> Collection[str]:
    """Returns the units that a key with this meaning may end in. The G of `loss_G`, for example, is not a unit."""
    return BYTES if meaning.field.endswith("_bytes") else SECONDS if meaning.unit else ()


def _look_up(key: str, family: Family) -> Meaning | None:
    """Looks a key up as it is, and then without its filler words or a unit at its end."""
    parts, unit = key.split("_"), ""
    candidates = [(parts, unit)]
    if len(parts) > 1 and parts[-1] in _KEY_UNITS:
        candidates.append((parts[: -2 if parts[-2] == "in" else -1], parts[-1]))
    for whole, unit in candidates:
        for kept in whole, [part for part in whole if part not in FILLER]:
            name = "_".join(kept)
            meaning = (family.keys.get(name) or VOCABULARY.get(name)) if name else None
            if meaning is None or (unit and unit not in _units_of(meaning)):
                continue
            if kept is not whole and _AVERAGE_WORDS.intersection(whole):
                if meaning.field in ("step", "batch", "epoch", "time", "clock_seconds"):
                    return IGNORED  # `step_avg` and `avg time` do not say what they are the mean of
                meaning = meaning._replace(preference=meaning.preference - 1)
            return meaning._replace(unit=unit) if unit else meaning
    return None
