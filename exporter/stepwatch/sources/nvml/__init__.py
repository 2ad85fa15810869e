"""Reads NVML in a child process, because its calls hang exactly when a GPU fails."""
