"""Keeps the readers of each rank that shares a file, in bounded memory however many ranks there are."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

from stepwatch.formats.reader import Reader
from stepwatch.formats.tracebacks import ErrorReader

MAX_RANKS = 1024  # of one file, for which anything is remembered in each of the tables below


@dataclass(frozen=True, slots=True)
class RankReaders:
    """Each rank that has a prefix is read by itself, because ranks interleave their tracebacks and tables."""

    progress: Reader
    errors: ErrorReader
    rank: int | None


class ReadersByRank:
    """Never mixes two ranks. A rank from MAX_RANKS up is forgotten once that many others have printed after it."""

    __slots__ = ("_high", "_in_traceback", "_low", "_new_reader")

    def __init__(self, new_reader: Callable[[], Reader]) -> None:
        self._new_reader = new_reader
        self._low: dict[int, RankReaders] = {}
        self._high: OrderedDict[int, RankReaders] = OrderedDict()  # the one that printed last is at the end
        self._in_traceback: OrderedDict[int, ErrorReader] = OrderedDict()  # of forgotten ranks

    def of(self, rank: int) -> RankReaders:
        if readers := self._low.get(rank):
            return readers
        if rank < MAX_RANKS:
            readers = self._low[rank] = RankReaders(self._new_reader(), ErrorReader(), rank)
        elif readers := self._high.get(rank):
            self._high.move_to_end(rank)
        else:
            errors, progress = self._in_traceback.pop(rank, None) or ErrorReader(), self._new_reader()
            if len(self._high) == MAX_RANKS:
                progress.take_templates(self._forget_oldest().progress)
            readers = self._high[rank] = RankReaders(progress, errors, rank)
        return readers

    def _forget_oldest(self) -> RankReaders:
        rank, readers = self._high.popitem(last=False)
        if readers.errors.remaining:  # all other ranks may print between two lines of its traceback
            self._in_traceback[rank] = readers.errors
            if len(self._in_traceback) > MAX_RANKS:
                self._in_traceback.popitem(last=False)
        return readers
