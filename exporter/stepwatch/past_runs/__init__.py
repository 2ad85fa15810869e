"""The history of runs that are over: how one is stored, the database that holds them, and who writes and reads it."""
