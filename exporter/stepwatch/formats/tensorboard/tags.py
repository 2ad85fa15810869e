"""Says what a tag's name hints at. Which of several tags is followed is left to how they behave: see lead.py."""

import re
from enum import IntEnum
from typing import NamedTuple

from stepwatch.formats.languages import in_english
from stepwatch.formats.meanings import names_loss
from stepwatch.formats.vocabulary import EVALUATION, FILLER, SCORES, VOCABULARY
from stepwatch.text.quoting import quote

MAX_TAG = 200  # bytes at the end of a tag that are read

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\da-zA-Z_]+")
_FIGURES = ("learning_rate", "gradient_norm", "samples_per_second", "tokens_per_second")
_OF_AN_AGENT = frozenset("reward rew return rollout episode episodic".split())
_IN_TRAINING = _OF_AN_AGENT | frozenset("train training rewards returns".split())
_PER_STEP = frozenset("step steps batch batches iter iteration iterations".split())
_NO_SERIES = frozenset("hp histogram grad grads gradient gradients".split())  # settings, and figures of each layer
_PLAIN_PREFERENCE, _TOTAL_PREFERENCE = 4, 5  # of `loss` and `total_loss` in the vocabulary


class Claim(IntEnum):
    """How well a tag's name says that it is the training loss."""

    NONE = 0
    PROGRESS = 1  # no loss, but it is logged as training goes on, as a reward is
    TERM = 2  # a part of the loss, or the loss if there is no other
    MEAN = 3  # the loss, averaged or under an unusual name
    PLAIN = 4
    TOTAL = 5


class Tag(NamedTuple):
    name: str  # masked, and fit to be shown
    claim: Claim = Claim.NONE
    field: str = ""  # of a Record, for a figure that goes with the loss
    is_held_out: bool = False
    unit: str = ""  # `step` or `epoch`, if the name says how often it is logged
    is_closing: bool = False  # it is logged once, when the training is over


def describe(raw: bytes, folder: str, is_held_out: bool) -> Tag:
    """`folder` is the name of the file's folder, and `is_held_out` says that all its figures are an evaluation's."""
    text = raw[-MAX_TAG:].decode(errors="replace")
    series = series_in(folder, text)
    text = f"{text}/{series}" if series else text
    name, words, last = quote(text), _words(text), _words(text.rpartition("/")[2])
    key = "_".join(words)
    has_loss = names_loss(key) or any(word.endswith("losses") for word in words[-1:])
    # `Training vs. Validation Loss` holds a series of each kind.
    if is_held_out or not EVALUATION.isdisjoint(last if series and not _IN_TRAINING.isdisjoint(last) else words):
        return Tag(name, field="held_out_loss" if has_loss else "", is_held_out=True)
    if last == ["train", "runtime"]:  # of Hugging Face Trainer
        return Tag(name, is_closing=True)
    whole, ending = (VOCABULARY.get("_".join(w for w in some if w not in FILLER)) for some in (words, last))
    unit = "step" if not _PER_STEP.isdisjoint(words) else "epoch" if "epoch" in words else ""
    if (meaning := whole or ending) and meaning.field in _FIGURES:
        return Tag(name, field=meaning.field)
    if "lr" in (words[:1] + last[:1]) and not has_loss:  # Lightning adds the optimiser's name
        return Tag(name, field="learning_rate")
    if whole and whole.field == "epoch" and "epoch" in words:
        return Tag(name, Claim.PROGRESS, "epoch")
    if not _NO_SERIES.isdisjoint(words[:1]):
        return Tag(name)
    if meaning and meaning.field == "loss" and (whole or meaning.preference >= _TOTAL_PREFERENCE):
        claim = Claim(meaning.preference) if meaning.preference >= _PLAIN_PREFERENCE else Claim.MEAN
        return Tag(name, min(claim, Claim.TOTAL), unit=unit)
    if has_loss:
        return Tag(name, Claim.TOTAL if last == ["total"] else Claim.TERM, unit=unit)
    is_progress = not _IN_TRAINING.isdisjoint(words) or (unit and not SCORES.isdisjoint(words))
    return Tag(name, Claim.PROGRESS if is_progress else Claim.NONE, unit=unit)


def tells_of_episodes(tag: Tag) -> bool:
    """Whether it is a figure of reinforcement learning. The preference tuning of language models says `rewards`."""
    return tag.claim is Claim.PROGRESS and not _OF_AN_AGENT.isdisjoint(_words(tag.name))


def series_in(folder: str, tag: str) -> str:
    """`add_scalars` writes each series of a tag into a folder that is named after both. Returns the series' name."""
    prefix = tag.replace("/", "_") + "_"
    return folder.removeprefix(prefix) if folder.startswith(prefix) else ""


def _words(text: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(in_english(text))]
