"""From files and DataFrames to arrays."""
