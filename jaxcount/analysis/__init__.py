"""From draws to answers: diagnostics, sizes, effects, criteria and checks."""
