"""Hands each run to the history when it is over, with what it takes to know that run again."""
