"""Makes one run of the file sets that a job leaves of itself: its console, a logger's file, a table, an event file.

Each file set is read and judged on its own, so that two which turn out to be different jobs can part again.
"""
