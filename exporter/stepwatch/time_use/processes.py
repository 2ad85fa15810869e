"""Turns what a run's processes and their stacks show into signs."""

from stepwatch.runs import events
from stepwatch.runs.facts import RunFacts
from stepwatch.stacks.meanings import Meaning
from stepwatch.stacks.profile import share_of
from stepwatch.time_use.account import Use
from stepwatch.time_use.moments import Moment
from stepwatch.time_use.reports import ReportTimer
from stepwatch.time_use.signs import Sign

ALL_OF_SAMPLING = 0.9  # the share of a sampling that an evaluation or a checkpoint must fill to show a pause
RECENTLY_ALIVE = 30.0  # seconds before the reading that finds its processes gone, for that to date their end

_PAUSES: tuple[tuple[Meaning, Use], ...] = (Meaning.EVALUATION, "evaluation"), (Meaning.CHECKPOINT, "checkpoint")


class ProcessSigns:
    def __init__(self, run: RunFacts) -> None:
        self._run = run
        self.alive_at: float | None = None  # when they were last seen, unless they have gone since

    def take(self, event: object, timer: ReportTimer) -> None:
        match event:
            case events.ProcessesSeen(reading) if reading and reading.pids:
                self._note_alive(reading.at, timer)
            case events.TrainerSeen(at):
                self._note_alive(at, timer)
            case events.ProcessesSeen(reading) if reading and self.alive_at:
                is_dated = reading.at < self.alive_at + RECENTLY_ALIVE
                self._note_gone(reading.at if is_dated else self.alive_at, timer)
            case events.ExitSeen(_, at, seconds_ago):
                self._note_gone(at - seconds_ago, timer)
            case events.Stalled():
                if not self._run.last:  # its start-up lasted for as long as the stacks showed work
                    timer.add_sign(Sign(Moment(None, self._run.alive_at)))
                timer.add_sign(Sign(Moment(), "stall"))
            case events.StacksSeen():
                self._take_stacks(timer)

    def _note_alive(self, at: float, timer: ReportTimer) -> None:
        """Only the first is a sign. A script that starts the job again lives on while the job is down."""
        if self.alive_at is None and not timer.recorder.has_stepped:
            timer.add_sign(Sign(Moment(None, at), "start"))
        self.alive_at = at

    def _note_gone(self, at: float, timer: ReportTimer) -> None:
        self.alive_at = None
        timer.add_sign(Sign(Moment(None, at), "death"))

    def _take_stacks(self, timer: ReportTimer) -> None:
        run, stacks, books = self._run, self._run.stacks, timer.recorder.books
        if stacks.data_share != books.sampled_wait:
            books.take_sampled_wait(stacks.data_share)
            timer.close_stretch()
        if not (window := stacks.latest) or window.began < (run.reported_at or 0):
            return
        use: Use | None = None
        if stacks.has_learnt and not run.last:  # nothing but the stacks shows its steps
            use = "other" if stacks.is_without_steps else "training"
        for meaning, pause in _PAUSES:
            if any(share_of(trainer.profile, meaning) >= ALL_OF_SAMPLING for trainer in window.trainers):
                use = pause
        if use:
            timer.add_sign(Sign(Moment(None, window.began), "within", use))
