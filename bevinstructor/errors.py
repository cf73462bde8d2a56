"""The error that users see."""


class InputError(Exception):
    """Bad input. The message gives the file or key, the value, what is needed, and the fix."""


class StoreError(InputError):
    """An object store refused or failed. If it worked earlier in the run, it may work again."""
