"""What covariates do: predictions, contrasts between them, and those in words."""
