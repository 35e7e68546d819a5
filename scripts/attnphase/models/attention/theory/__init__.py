"""What the family offers the solver: its branches, its starts and its compiled losses."""
