"""From answers and draws to sizes, network sizes and their intervals."""
