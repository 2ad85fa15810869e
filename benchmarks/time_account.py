"""How far is the time account from the truth of scripted runs?"""

from statistics import median

from support.core import check
from support.scripted import DIALECTS, eventful, watched

WRITTEN_RUNS, WATCHED_RUNS = 100, 10  # in each wording
FIRST_SEED = 1000  # beyond those of the tests


def time_account(folder):
    """Runs of one to four attempts, with evaluations, checkpoints, slowdowns, crashes, kills and timeouts."""
    for name, runs, read in (
        ("from timestamps", WRITTEN_RUNS, lambda job: check(job.text())),
        ("watched, without timestamps", WATCHED_RUNS, watched),
    ):
        jobs = (eventful(dialect, FIRST_SEED + number) for dialect in DIALECTS for number in range(runs))
        errors = [worst_error(read(job).run["time"], job) for job in jobs]
        yield (
            f"{name}: the worst use of a run is off by {median(errors):.1%} of its wall time in the median, "
            f"{max(errors):.1%} at most, and by over 3% in {sum(error > 0.03 for error in errors)} of {len(errors)}"
        )


def worst_error(time, job):
    truth = job.truth
    return max(abs(time.get(use, 0) - truth.get(use, 0)) for use in {*time, *truth}) / job.now
