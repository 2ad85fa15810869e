"""A run's view as JSON values, and back. Later releases must go on reading these keys.

Everything is stored by name. A field or a column that a stored run lacks is unknown, and one that this release does not
know is passed over. A field whose value is no JSON needs a row in `_CODECS`.
"""

from collections.abc import Callable, Mapping
from dataclasses import fields
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

from stepwatch.runs.history import History
from stepwatch.runs.readings import Exit, GpuUse
from stepwatch.runs.standing import Pace, Silence, Standing
from stepwatch.stacks.summary import StackSummary
from stepwatch.stacks.window import Window
from stepwatch.time_use.account import Period, TimeAccount
from stepwatch.views import FindingView, HarmlessView, RunView

Json = Mapping[str, Any]
T = TypeVar("T")
_FINDING_FIELDS = [field.name for field in fields(FindingView)]
_STACK_FIELDS = "problem", "data_share", "uses_gpu", "has_learnt", "is_idle"


class Codec(NamedTuple):
    save: Callable[[Any], Any]
    load: Callable[[Any], Any]


def save_view(view: RunView) -> dict[str, Any]:
    known = {name: value for name, value in view._asdict().items() if value is not None}
    return {name: _CODECS[name].save(value) if name in _CODECS else value for name, value in known.items()}


def load_view(saved: Json) -> RunView:
    values = {name: _CODECS[name].load(value) if name in _CODECS else value for name, value in saved.items()}
    return _build(RunView, values)


def _build(kind: type[T], values: Json) -> T:
    """Makes a named tuple. A field that has no value takes its default, or else None."""
    named_tuple: Any = kind
    return kind(*(values.get(name, named_tuple._field_defaults.get(name)) for name in named_tuple._fields))


def _save_finding(finding: FindingView) -> Json:
    return {name: getattr(finding, name) for name in _FINDING_FIELDS} | {"details": dict(finding.details)}


def _load_finding(saved: Json) -> FindingView:
    values: dict[str, Any] = {name: saved.get(name) for name in _FINDING_FIELDS}
    values.update(evidence=tuple(saved["evidence"]), details=MappingProxyType(saved["details"]))
    return FindingView(**values)


def _save_standing(standing: Standing) -> Json:
    return standing._asdict() | {"silence": standing.silence._asdict()}


def _load_standing(saved: Json) -> Standing:
    pace = saved["silence"].get("pace")
    silence = _build(Silence, {**saved["silence"], "pace": Pace(*pace) if pace else None})
    return _build(Standing, {**saved, "silence": silence})


def _save_stacks(stacks: StackSummary) -> Json:
    """Of the samplings, only that there was one is kept. The findings hold what they showed."""
    plain = {name: getattr(stacks, name) for name in _STACK_FIELDS}
    return plain | {"activities": dict(stacks.activities), "was_sampled": stacks.latest is not None}


def _load_stacks(saved: Json) -> StackSummary:
    latest = Window(0.0, 0.0, (), {}) if saved["was_sampled"] else None
    return _build(StackSummary, {**saved, "activities": MappingProxyType(saved["activities"]), "latest": latest})


def _save_account(account: TimeAccount) -> Json:
    timeline = [period._asdict() | {"seconds": dict(period.seconds)} for period in account.timeline]
    return account._asdict() | {"seconds": dict(account.seconds), "timeline": timeline}


def _load_account(saved: Json) -> TimeAccount:
    return _build(TimeAccount, {**saved, "timeline": tuple(_build(Period, period) for period in saved["timeline"])})


def _named_tuple(kind: type) -> Codec:
    return Codec(lambda value: value._asdict(), lambda saved: _build(kind, saved))


def _tuple_of(item: Codec) -> Codec:
    return Codec(lambda values: list(map(item.save, values)), lambda saved: tuple(map(item.load, saved)))


_CODECS = {
    "files": Codec(list, tuple),
    "labels": Codec(dict, MappingProxyType),
    "phases": Codec(dict, MappingProxyType),
    "standing": Codec(_save_standing, _load_standing),
    "exit": _named_tuple(Exit),
    "stacks": Codec(_save_stacks, _load_stacks),
    "gpus": _tuple_of(_named_tuple(GpuUse)),
    "findings": _tuple_of(Codec(_save_finding, _load_finding)),
    "active_kinds": Codec(sorted, frozenset),
    "hidden_kinds": Codec(list, tuple),
    "history": Codec(History.save, History.from_saved),
    "step_activities": _tuple_of(Codec(dict, MappingProxyType)),
    "harmless": _tuple_of(_named_tuple(HarmlessView)),
    "time_counters": Codec(dict, MappingProxyType),
    "time_account": Codec(_save_account, _load_account),
}
