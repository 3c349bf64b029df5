"""The questions that job accounting answers."""
