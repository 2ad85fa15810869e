"""Which entry of the history a run belongs to. It is saved with the run, under these field names."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class Earlier(NamedTuple):
    """What a run had done when its log was overwritten."""

    attempts: int
    records: int
    findings: Sequence[str]  # their ids
    overwritten_at: float


class HistoryEntry(NamedTuple):
    token: str  # the same at each of the run's endings, and no other run's
    began_at: float | None = None  # known if its log was seen to begin; no run that ended before can be this one
    earlier: Earlier | None = None  # belongs to another run, which had the same files
    undecided: Earlier | None = None  # until the steps show whether what has overwritten it is a resume

    def save(self) -> dict[str, Any]:
        return {name: one._asdict() if isinstance(one, Earlier) else one for name, one in self._asdict().items()}

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> "HistoryEntry":
        earlier, undecided = (Earlier(**saved[name]) if saved[name] else None for name in ("earlier", "undecided"))
        return cls(saved["token"], saved["began_at"], earlier, undecided)


def new_token(key: str, now: float) -> str:
    return f"{now!r} {key}"
