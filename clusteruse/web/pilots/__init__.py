"""The Pilots page."""
