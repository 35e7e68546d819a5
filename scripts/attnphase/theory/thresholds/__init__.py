"""The theory along α: its branches as curves, and the search for where one gives way."""
