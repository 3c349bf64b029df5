"""Snapshot logs: `timestamp, key=value, ...`, one line a sample."""
