"""Turns a log's bytes into clean lines, and deals with escapes, envelopes, launcher prefixes and timestamps."""
