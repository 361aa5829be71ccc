"""The pure core: arrays in, arrays out, safe to jit, vmap and grad."""
