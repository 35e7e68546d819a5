"""Attention whose rank grows with d: its prior, its theory and its training."""
