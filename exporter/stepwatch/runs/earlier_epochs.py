"""Remembers how a counter's earlier epochs went, which tells when an epoch ends where its length is not printed."""


class EarlierEpochs:
    __slots__ = ("_global_ends", "_reports", "_reports_before", "count", "final_step", "stride")

    def __init__(self) -> None:
        self.count = 0  # of those that this attempt's log shows
        self.stride = 0.0  # epochs from one report to the next
        self.final_step: int | None = None  # of the previous epoch, where the counter starts again with each
        self._global_ends: tuple[int, ...] = ()  # the last steps of the two previous epochs, where it runs on
        self._reports = self._reports_before = 0  # without a step, in this epoch and in the one before

    def close(self, step: int, runs_on: bool) -> None:
        """Notes the step of an epoch's last report, once the next epoch has begun."""
        self.final_step = None if runs_on else step
        self._global_ends = (*self._global_ends[-1:], step) if runs_on and self.stride == 1 else ()

    def ends_epoch(self, step: int, stride: int) -> bool:
        """Whether an epoch like the earlier ones has no report after this step."""
        if len(ends := self._global_ends) > 1:
            return step + stride > 2 * ends[1] - ends[0]
        return self.final_step is not None and step >= self.final_step

    def count_report(self, opens_epoch: bool) -> None:
        """Counts a report that has no step."""
        if opens_epoch:
            has_extra_line = self._reports == self._reports_before + 1 > 1  # as for an occasional evaluation
            self._reports_before, self._reports = self._reports - has_extra_line, 0
        self._reports += 1

    def share_by_reports(self, counts_samples: bool) -> float:
        """How much of this epoch is done. An epoch's only line closes it, and of several lines the last one does."""
        if self._reports_before:
            return min(self._reports / self._reports_before, 1)
        return self._reports == 1 and not counts_samples
