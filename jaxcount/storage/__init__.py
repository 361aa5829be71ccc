"""Output folders: their format, and writing them safely."""
