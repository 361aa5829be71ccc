"""Kernels, their warm-up, and the loop that drives them."""
