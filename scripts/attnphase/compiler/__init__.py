"""From a function of one sentence to machine code that runs on many at once."""
