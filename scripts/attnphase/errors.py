"""The error that is shown to people without a traceback."""


class InputError(ValueError):
    """A bad config, file or machine. The message names the cause and the mend."""


NO_TORCH = (
    "device is cuda, which needs torch, and torch is not installed. In a checkout run "
    "`make setup`, elsewhere `pip install torch`; or set device: cpu."
)
