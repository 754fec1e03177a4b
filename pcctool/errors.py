"""The errors that pcctool raises on purpose."""


class PcctoolError(Exception):
    """A failure that the user can act on. The message gives the cause and the remedy; callers add the file name."""


class UsageError(PcctoolError):
    """Options that are wrong whatever the input is."""
