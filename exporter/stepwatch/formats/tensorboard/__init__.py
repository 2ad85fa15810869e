"""Reads TensorBoard event files: bytes to entries, entries to scalars, and scalars to progress reports."""
