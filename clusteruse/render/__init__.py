"""Answers as text, JSON, files, charts and the report."""
