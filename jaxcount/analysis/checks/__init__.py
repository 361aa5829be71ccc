"""Where a model fails, and what to do about it."""
