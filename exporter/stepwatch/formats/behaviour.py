"""Judges from several lines of one kind whether they report training, and which of their numbers is the loss.

The fewer of a kind's words speak of training, the more its numbers must show.
"""

import re
from functools import lru_cache
from itertools import pairwise
from math import isfinite
from statistics import median
from typing import NamedTuple

from stepwatch.formats.counters import CounterResolver
from stepwatch.formats.families import GENERIC
from stepwatch.formats.languages import in_english
from stepwatch.formats.meanings import HELD_OUT, meanings_of
from stepwatch.formats.plans import Learnt, choose_values
from stepwatch.formats.side_figures import held_out_slots
from stepwatch.formats.tokens import Shape, Slot, Tokens, slots_of
from stepwatch.formats.totals import total_by_sum
from stepwatch.formats.vocabulary import EVALUATION, LOSSES

# How many lines with a rising counter it takes.
ROWS_WITH_WORDS = 3  # where the words speak of training
ROWS_OF_REWARDS = 12  # a trained policy is tried for a few episodes, commonly ten, in the same words
ROWS_WITH_SUM = 5  # where one number is the sum of others in every line
ROWS_WITH_FALL = (15, 30, 60)  # a fall is looked for only at these, since noise passes a test that is tried often
MAX_ROWS = ROWS_WITH_FALL[-1]

# A series falls like a loss if its first third lies above its last third, and it slows down, as a countdown does not.
LEAST_ORDERED_PAIRS = 0.97  # of the pairs of an early and a late value
LEAST_FALL = 0.1  # of the early values
LEAST_SLOWING = 1.3  # times as far as in its second half it falls in its first

_TRAINING = frozenset("train training trained lr learn learning epsilon".split())
_ITERATIONS = frozenset("it iter iters iteration iterations".split())
_BARE_COUNTER = _ITERATIONS | frozenset("step steps global current is of completed done".split())
# A loop over these goes through data or through a model's parts, and may print a loss for each.
_ITEMS = frozenset(
    "sample image img file video case example item question prompt id rank class layer block channel seq top".split()
)
_LOSS_FUNCTIONS = frozenset("mse ce bce nll logloss mlogloss l1 l2 huber".split())
_TRAINING_PAIRS = (
    *({"d", "g"}, {"errd", "errg"}, {"gen", "disc"}, {"generator", "discriminator"}),
    *({"actor", "critic"}, {"global", "step"}),
)
_COMPLETED = frozenset("complete completed finished done ended".split())
_REWARDS = frozenset("reward rewards rew return returns".split())
# Other loops count and print falling numbers too: transfers, builds, servers, data preparation and solvers.
_SERVING = frozenset("request requests latency http".split())
_OTHER_WORK = _SERVING | frozenset(
    "download downloading downloaded upload uploading copied copying compiling building linking "
    "offset leader partition slot validator processing processed preprocessing converting extracting "
    "tokenizing writing wrote reading loading loaded saving saved save checkpoint best generating generated sampling "
    "rendering inference predicting prediction residual residuals courant solving solver scf energy "
    "convergence tolerance price warning patience counter skipping reducing adjusting".split()
)
_NOT_A_LOSS = frozenset(
    "time sec secs seconds ms eta remaining left speed rate fps mem memory lr eps epsilon temp temperature alpha beta "
    "tau sigma std norm ratio acc accuracy reward return score dt".split()
)
_WORDS = re.compile("[a-z]++")
_ORDINALS_NOUN = re.compile(r"-?(?:st|nd|rd|th) ([a-z]++)")
_LOGGER = re.compile(r".{0,200}?\b(?:INFO|DEBUG)\b")  # a logger may be called anything
_PATH = re.compile(r"(?<!\S)[^\s/]*+/\S*\.[a-z]{2,5}\b")  # and so may a file's folder


class Row(NamedTuple):
    """One line of a kind."""

    text: str
    number: int
    tokens: Tokens


class _Layout(NamedTuple):
    """What the words of a kind of line say about its values, which are given by their indexes."""

    slots: tuple[Slot, ...]
    words: frozenset[str]
    names_training: bool
    is_evaluation: bool
    epoch: int | None
    step: int | None
    loss: int | None
    integers: list[int]  # these may be a counter
    reals: list[int]  # these may be a loss


def judge(rows: list[Row], speaks_of_training: bool) -> Learnt | None:
    """Returns how to read these lines if they show training. Drops the rows that can be no part of that, in place.

    `speaks_of_training` says that some earlier line of the log did.
    """
    if len(rows) < 2:
        return None
    last = rows[-1].tokens
    layout = _layout_of(last.gaps, last.shapes)
    counters = [index for index in (layout.epoch, layout.step) if index is not None]
    # An epoch with its loss shows training even on a line that mainly tells of something else.
    is_other_work = layout.words & (_OTHER_WORK if None in (layout.epoch, layout.loss) else _SERVING)
    if len(rows[-2].tokens.values) != len(last.values) or is_other_work:
        del rows[:-1]
    elif counters:
        before, now = ([_number(row, index) for index in counters] for row in rows[-2:])
        if now == before:  # another rank's line, or a loop within the counter's
            rows.pop()
            return None
        if not now > before:
            del rows[:-1]
    elif layout.loss is None and not any(_rises(rows[-2:], index) for index in layout.integers):
        del rows[:-1]
    if len(rows) > MAX_ROWS:
        del rows[:-1]
    if len(rows) < ROWS_WITH_WORDS:
        return None
    has_context = speaks_of_training or layout.names_training
    return (_judge_counted if counters else _judge_uncounted)(rows, layout, has_context)


def _judge_counted(rows: list[Row], layout: _Layout, has_context: bool) -> Learnt | None:
    """Judges lines whose counter is known by its name."""
    words = layout.words
    figures = [index for index, slot in enumerate(layout.slots) if slot.shape in ("real", "clock")]
    has_figures = any(_varies(rows, index) for index in figures)
    names_epoch = "epoch" in words or ("ep" in words and _REWARDS.isdisjoint(words))
    if names_epoch and layout.epoch is not None and layout.step is None:
        # Checkpoints are evaluated in the same words, but seldom that of every epoch.
        if layout.is_evaluation and _number(rows[-1], layout.epoch) - _number(rows[-2], layout.epoch) != 1:
            return None
        # A line with only the learning rate heads its epoch.
        is_heading = all(layout.slots[index].key[-1:] in (("lr",), ("rate",), ("learning_rate",)) for index in figures)
        closes_epoch = (has_figures and not is_heading) or not _COMPLETED.isdisjoint(words)
        is_training = closes_epoch and _is_steady(rows, layout.epoch)
    elif layout.is_evaluation:
        return None
    elif not _REWARDS.isdisjoint(words) or "episode" in words:
        return Learnt() if _outlasts_trial(rows, has_context) and (has_figures or _has_rewards(rows, layout)) else None
    elif words <= _BARE_COUNTER:
        is_training = has_context and len(rows) == ROWS_WITH_FALL[0] and _is_steady(rows, layout.step or 0)
    else:
        moves = has_figures or (layout.step is not None and _varies(rows, layout.step))
        is_training = (names_epoch and layout.epoch is not None and moves) or (has_figures and layout.names_training)
    loss = _find_loss(rows, layout, has_context)
    if is_training:
        return Learnt(loss=_named_loss(layout) if loss is None else loss)
    # A solver's error falls with its iterations just as a loss does.
    return Learnt(loss=loss) if loss is not None and (has_context or words.isdisjoint(_ITERATIONS)) else None


def _judge_uncounted(rows: list[Row], layout: _Layout, has_context: bool) -> Learnt | None:
    """Judges lines in which no word names a counter."""
    if layout.is_evaluation and layout.loss is None:
        return None
    if layout.loss is None and _outlasts_trial(rows, has_context) and _has_rewards(rows, layout):
        counter = next((index for index in layout.integers if _rises(rows, index)), None)  # episodes differ in length
        return None if counter is None else Learnt(counter)
    counter = next((index for index in layout.integers if _is_steady(rows, index)), None)
    if counter is not None and _counts_items(rows[-1], layout, counter) and not layout.names_training:
        return None
    if layout.loss is not None:
        is_named = counter is not None or layout.names_training
        is_training = _varies(rows, layout.loss) and (is_named or _falls(rows, layout.loss, has_context=True))
        return Learnt(counter) if is_training else None
    loss = None if counter is None else _find_loss(rows, layout, has_context)
    return None if loss is None else Learnt(counter, loss)


def _counts_items(row: Row, layout: _Layout, counter: int) -> bool:
    """As in `image 3` and `the 3rd image`."""
    ordinal = _ORDINALS_NOUN.match(row.tokens.gaps[counter + 1])
    return not _ITEMS.isdisjoint(ordinal.groups() if ordinal else layout.slots[counter].key[-1:])


def _outlasts_trial(rows: list[Row], has_context: bool) -> bool:
    return len(rows) >= (ROWS_OF_REWARDS if has_context else MAX_ROWS)


def find_late_loss(rows: list[Row]) -> int | None:
    """Looks for the loss of a kind that was promoted without one."""
    if len(rows) not in ROWS_WITH_FALL or len({len(row.tokens.values) for row in rows}) > 1:
        return None
    layout = _layout_of(rows[-1].tokens.gaps, rows[-1].tokens.shapes)
    return _find_loss(rows, layout, has_context=True) if layout.loss is None else None


@lru_cache(maxsize=64)
def _layout_of(gaps: tuple[str, ...], shapes: tuple[Shape, ...]) -> _Layout:
    slots = slots_of(gaps, shapes)
    meanings = meanings_of(slots, GENERIC)
    chosen, _, _ = choose_values(slots, meanings)
    CounterResolver(slots, meanings, chosen).resolve(GENERIC)
    text = in_english(_PATH.sub("", _LOGGER.sub("", "\0".join(gaps), count=1)))
    taken = {index for index, _ in chosen.values()}
    unknown = [
        index
        for index, (slot, meaning, is_held_out) in enumerate(zip(slots, meanings, held_out_slots(slots), strict=True))
        if (meaning.field == "training_score" or not (meaning.field or index in taken))
        and not (slot.unit or is_held_out or meaning is HELD_OUT)
        and _NOT_A_LOSS.isdisjoint("_".join(slot.key[-2:]).split("_"))
    ]
    epoch, step = (chosen[field][0] if field in chosen else None for field in ("epoch", "step"))
    loss = next((chosen[field][0] for field in LOSSES if field in chosen), None)
    integers, reals = ([index for index in unknown if shapes[index] == shape] for shape in ("integer", "real"))
    words = frozenset(_WORDS.findall(text.lower()))
    names_training = not _TRAINING.isdisjoint(words) or any(pair <= words for pair in _TRAINING_PAIRS)
    is_evaluation = not (names_training or EVALUATION.isdisjoint(words))
    return _Layout(slots, words, names_training, is_evaluation, epoch, step, loss, integers, reals)


def _find_loss(rows: list[Row], layout: _Layout, has_context: bool) -> int | None:
    """Returns the index of the value that is the sum of others in every line, or else of the first that falls."""
    reals = layout.reals
    if len(rows) in (ROWS_WITH_SUM if layout.epoch is None else ROWS_WITH_WORDS, *ROWS_WITH_FALL):
        totals = {total_by_sum([_printed(row, index) for index in reals]) for row in rows[:ROWS_WITH_SUM]}
        if len(totals) == 1 and (total := totals.pop()) is not None:
            if has_context and _number(rows[-1], reals[total]) < _number(rows[0], reals[total]):
                return reals[total]
            reals = [reals[total]]
    return next((index for index in reals if _falls(rows, index, has_context)), None)


def _named_loss(layout: _Layout) -> int | None:
    """Returns the index of the only value that is called `total`, or else of the only one named after a loss."""
    keys = {index: "".join(layout.slots[index].key[-1:]) for index in layout.reals}
    for names in {"total"}, _LOSS_FUNCTIONS:
        found = [index for index, key in keys.items() if names.intersection(key.split("_"))]
        if len(found) == 1:
            return found[0]
    return None


def _printed(row: Row, index: int) -> str:
    return row.tokens.values[index].replace(",", "") if row.tokens.shapes[index] in ("integer", "real") else "nan"


def _number(row: Row, index: int) -> float:
    return float(_printed(row, index))


def _varies(rows: list[Row], index: int) -> bool:
    return len({row.tokens.values[index] for row in rows}) > 1


def _has_rewards(rows: list[Row], layout: _Layout) -> bool:
    keys = (slot.key[-1].split("_") if slot.key else () for slot in layout.slots)
    return any("reward" in key and _varies(rows, index) for index, key in enumerate(keys))


def _rises(rows: list[Row], index: int) -> bool:
    return all(_number(before, index) < _number(after, index) for before, after in pairwise(rows))


def _is_steady(rows: list[Row], index: int) -> bool:
    """Whether the value rises by equal strides. The first may be shorter, as in 1, 10, 20."""
    first, *rest = (_number(after, index) - _number(before, index) for before, after in pairwise(rows))
    return 0 < first <= rest[0] and len(set(rest)) == 1


def _falls(rows: list[Row], index: int, has_context: bool) -> bool:
    if len(rows) not in ROWS_WITH_FALL:
        return False
    values, third = [_number(row, index) for row in rows], len(rows) // 3
    # A ranking and a solver's error never rise, while the loss of sampled batches does now and then.
    if not all(map(isfinite, values)) or not (has_context or any(a < b for a, b in pairwise(values))):
        return False
    early, middle, late = values[:third], values[third:-third], values[-third:]
    ordered = sum(before > after for before in early for after in late) / third**2
    start, halfway, end = median(early), median(middle), median(late)
    is_slowing = start - halfway > LEAST_SLOWING * (halfway - end)
    return ordered >= LEAST_ORDERED_PAIRS and start - end > LEAST_FALL * abs(start) and is_slowing
