"""Compares two runs by their views, with no I/O. `compare.py` is the way in."""
