"""The config: its one typed definition, and reading it as people type it."""
