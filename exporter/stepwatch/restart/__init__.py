"""Keeps what was learnt by watching a run, so that a restart of the daemon, or a move of the logs, does not show.

A log can be read again, but not when its lines arrived, or what the processes and GPUs did meanwhile. Each run is
therefore saved with the position up to which its files had been read. The next daemon reads the files up to there,
puts the saved state in place of what it has concluded, and reads on.
"""
