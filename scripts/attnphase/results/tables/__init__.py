"""Cells gathered into tables."""
