"""Reads any line of keys and values.

A log prints a few kinds of line over and over; lines of one kind differ only in their numbers and spacing. A new kind
is split into values (tokens.py), and a plan says which value fills which field (plans.py). When the kind appears again,
a regular expression is made from it. This template reads the later lines many times faster.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from stepwatch.formats.decimals import Warn, with_decimal_points
from stepwatch.formats.families import Family, family_of
from stepwatch.formats.plans import MAX_VALUES, Learnt, Plan, Role, plan_for
from stepwatch.formats.record import Record
from stepwatch.formats.tokens import PATTERNS, Shape, Tokens, slots_of, tokenize
from stepwatch.formats.totals import total_by_sum
from stepwatch.text.timestamps import Timestamps

MAX_KINDS = 48  # kinds of line that a reader remembers; at one more it forgets them all, which bounds its memory
MAX_TEMPLATE = 6000  # characters; for a longer line, compiling a template takes more time than it saves
MAX_GAP = 300  # characters before a value that are looked at; this bounds the work and the keys of the plan cache
MAX_SCREENED = 2000  # characters that _NO_REPORT is searched in, since its `.*?` is slow on a long line
PAD_AFTER_MISSES = 2  # the exact template is made at this miss, so a further miss shows that the line's spacing varies

_DIGITS = re.compile("[0-9]++")
_PLAIN_CLOCK = re.compile("[0-9]{1,6}+:[0-9][0-9]:[0-9][0-9]")
_NUMBER_CHARACTERS = b"0123456789 .+-"
# These lines name steps and losses too, but report no progress.
_NO_REPORT = re.compile(
    r"(?:Namespace|Arguments|Config)\(|[=:] ?(?:True|False)\b.*?[=:] ?(?:True|False|None)\b"  # settings
    r"| --[a-z][\w.-]++[ =]\S++ --[a-z]"  # a command line
    r"| HTTP/\d|\?\w++=[^\s&]*+&\w++="  # a request
    r"|^wandb: |^  \w++  ++=  |(?:tensorflow:|\]| -)  ++\w++ = \S++\Z"  # a closing summary, one figure per line
    r"|^  (?:train|eval)_\w++  ++= "  # and its widest figure, which is not padded
    r"|^\s++(?:if|for|while) .*:|\w == ?\d"  # source code
    r"|^\d++ ++\| [\w.]++ ++\| [A-Z]\w++ ++\| "  # a row of Lightning's summary of the model
)

Reading = tuple[Role, Record]


@dataclass(frozen=True, slots=True)
class Template:
    """Pairs the regular expression for one kind of line with the plan for the values that it captures."""

    match: Callable[[str], re.Match[str] | None]
    plan: Plan


_NO_TEMPLATE = Template(lambda line: None, Plan(Role.NOTHING))


class GenericReader:
    """Reads lines of keys and values, and keeps a template for each kind of line that repeats."""

    __slots__ = ("_misses", "_templates", "_timestamps", "_warn", "usual")

    def __init__(self, timestamps: Timestamps, warn: Warn) -> None:
        self._timestamps, self._warn = timestamps, warn
        self._templates: dict[int, Template] = {}
        self._misses: dict[int, int] = {}  # how often each kind had to be read without a template
        self.usual = _NO_TEMPLATE  # the last report's template, which callers try first because it usually fits

    def forget_usual(self) -> None:
        self.usual = _NO_TEMPLATE

    def read_figures(self, text: str) -> Record:
        """Reads the text around a progress bar."""
        _, record = self.read(text)
        # The bar's counter makes this text a report, and the only loss term of a report is its total.
        if record.loss is None and record.has_one_term:
            record.loss = record.loss_term
        return record

    def read(self, line: str, learnt: Learnt | None = None) -> Reading:
        """`learnt` is given for a kind of line that is known to be a report by how it behaves."""
        kind = hash((kind_of(line), learnt)) if learnt else kind_of(line)
        template = self._templates.get(kind)
        if template and (match := template.match(line)) and (record := self.fill(template.plan, match.groups())):
            if template.plan.role is Role.REPORT and not record.beside_bar:
                self.usual = template
            return template.plan.role, record
        if (respelt := with_decimal_points(line, self._warn)) != line:
            return self.read(respelt, learnt)
        tokens = tokenize(line)
        if len(tokens.values) > MAX_VALUES or (learnt and len(tokens.values) <= learnt.last_position):
            return Role.NOTHING, Record()
        plan = _plan_of(line, tokens, learnt)
        if plan.terms and (total := total_by_sum(_values_at(tokens, plan.terms))) is not None:
            plan = _plan_of(line, tokens, (learnt or Learnt(is_report=False))._replace(loss=plan.terms[total]))
        self._count_miss(kind, tokens, plan, is_short=len(line) <= MAX_TEMPLATE)
        record = self.fill(plan, _values_at(tokens, plan.indexes))
        return (plan.role, record) if record else (Role.NOTHING, Record())

    def _count_miss(self, kind: int, tokens: Tokens, plan: Plan, is_short: bool) -> None:
        """Counts a line that no template matched, and makes a new template at the 2nd, 4th, 8th... miss of its kind."""
        if len(self._misses) >= MAX_KINDS and kind not in self._misses:
            self._misses.clear()
            self._templates.clear()
        misses = self._misses[kind] = self._misses.get(kind, 0) + 1
        # The intervals double so that little time goes into compiling for a kind that no template fits for long.
        if misses > 1 and misses.bit_count() == 1 and is_short:
            self._templates[kind] = _compile_template(tokens, plan, is_padded=misses > PAD_AFTER_MISSES)

    def fill(self, plan: Plan, values: Sequence[Any]) -> Record | None:
        """Builds a record from the values that the plan asks for. Returns None if one cannot be converted."""
        try:
            record = plan.build(values)
        except (ValueError, OverflowError):
            return None
        if plan.has_timestamp_text:
            record.timestamp = self._timestamps.read(record.timestamp)  # type: ignore[arg-type]
        return record


def kind_of(line: str) -> int:
    """Returns a key that is the same for lines that differ only in their numbers and spacing."""
    return hash(line.encode(errors="replace").translate(None, _NUMBER_CHARACTERS))


def _values_at(tokens: Tokens, indexes: tuple[int, ...]) -> list[str]:
    shapes, values = tokens.shapes, tokens.values
    return [values[i] if shapes[i] in ("stamp", "clock") else values[i].replace(",", "") for i in indexes]


def _plan_of(line: str, tokens: Tokens, learnt: Learnt | None) -> Plan:
    if not learnt and _NO_REPORT.search(line[:MAX_SCREENED]):
        return Plan(Role.NOTHING)
    return _plan(tuple(gap[-MAX_GAP:] for gap in tokens.gaps), tokens.shapes, family_of(line), learnt)


@lru_cache(maxsize=128)
def _plan(gaps: tuple[str, ...], shapes: tuple[Shape, ...], family: Family, learnt: Learnt | None) -> Plan:
    return plan_for(slots_of(gaps, shapes), family, learnt)


def _compile_template(tokens: Tokens, plan: Plan, is_padded: bool) -> Template:
    """Compiles a regular expression that matches lines of this kind and captures the values that the plan needs.

    `is_padded` lets spaces change in width and clocks in form, which makes matching half as fast.
    """
    pieces = [" *+".join(map(re.escape, re.split(" +", gap) if is_padded else [gap])) for gap in tokens.gaps]
    pieces = [_DIGITS.sub("[0-9]++", piece) for piece in pieces]  # digits vary in names too: `model_0042.pt`
    pattern = pieces[0]
    for index, (shape, text) in enumerate(zip(tokens.shapes, tokens.values, strict=True)):
        if shape == "clock" and not is_padded and _PLAIN_CLOCK.fullmatch(text):
            value = f"({_PLAIN_CLOCK.pattern})" if index in plan.indexes else _PLAIN_CLOCK.pattern
        elif index in plan.indexes:
            value = f"({PATTERNS[shape]})"
        elif shape in ("stamp", "clock"):
            value = PATTERNS[shape]
        else:
            value = _unused_number_pattern(text, pieces[index + 1])
        pad = " *+" if is_padded and shape == "integer" and not pattern.endswith(" *+") else ""
        pattern += pad + value + pieces[index + 1]
    return Template(re.compile(pattern, re.ASCII).fullmatch, plan)


def _unused_number_pattern(text: str, following: str) -> str:
    """Returns the quickest pattern that skips a number like this one without consuming the text after it."""
    if following.startswith(("\\-", "\\.", "\\+", "e", "E")) or text[-1].isalpha():
        return _DIGITS.sub("[0-9]++", re.escape(text))
    return r"[0-9]++(?:,[0-9]{3})*+(?:\.[0-9]++)?+" if "," in text else PATTERNS["real"]
