"""Faults that are the user's to fix. Their text is shown as it is, without a traceback."""


class InputError(Exception):
    """A flag, setting or path that cannot be used. The command line exits 2."""
