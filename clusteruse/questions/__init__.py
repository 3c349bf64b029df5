"""Frames to frames: one function for each question, shared by the page and the commands."""
