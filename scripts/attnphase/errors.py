"""The error that is shown to people without a traceback, and messages that several parts give."""


class InputError(ValueError):
    """A bad config, file or machine. The message names the cause and the mend."""


class MissingFile(InputError):
    """A file that a config names is not there."""


NO_TORCH = (
    "device is cuda, which needs torch, and torch is not installed. In a checkout run "
    "`make setup`, elsewhere `pip install torch`; or set device: cpu."
)
UNSETTLED = "Runs that did not converge come to rest with settle: true."
