"""The linear positional baseline."""
