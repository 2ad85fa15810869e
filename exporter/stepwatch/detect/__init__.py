"""The detectors: one file for each question about a run, listed in table.py, and those of the machine."""
