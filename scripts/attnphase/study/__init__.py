"""A config turned into jobs and outputs, for the Snakefile."""
