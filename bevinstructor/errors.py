"""The error that users see."""


class InputError(Exception):
    """Bad input. The message gives the file or key, the value, what is needed, and the fix."""
