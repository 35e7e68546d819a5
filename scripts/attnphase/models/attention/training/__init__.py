"""What the family offers the trainer: its tokens, its exact risk and its exact test error."""
