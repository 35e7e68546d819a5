"""What the Snakefile and its rules ask of a study."""
