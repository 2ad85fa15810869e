"""Where a run's wall time went: the time account, what its findings cost, and what to do about the largest loss.

Each of these calls the next:

- keeper.py takes the run's events. lines.py and processes.py make signs of those that are no reports.
- reports.py sums up the reports that come as usual, and passes on any other.
- recorder.py measures the gap up to that report, with the signs in it. downtime.py finds a restart among them.
- books.py has division.py divide the gap among its uses, and remembers the pace and the steps that are kept.
- ledger.py holds the seconds of each use, and the timeline.
"""
