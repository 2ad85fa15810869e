"""Where a run's wall time went: the time account, what its findings cost, and what to do about the largest loss."""
