"""The lines of the phase diagram, located on the theory."""
