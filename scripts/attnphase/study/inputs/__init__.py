"""What a user brings in a file: an attention of their own, and a vocabulary."""
