"""The GPU page."""
