"""The error that is shown to people without a traceback."""


class InputError(ValueError):
    """A bad config, file or machine. The message names the cause and the mend."""
