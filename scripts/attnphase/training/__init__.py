"""Minimising the exact risk at finite d."""
