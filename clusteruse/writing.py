"""The whole-or-nothing write, for the packages that may not import logparse."""

from logparse.files.writing import atomic_write

__all__ = ["atomic_write"]
