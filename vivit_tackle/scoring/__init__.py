"""Metrics and the two scoring protocols. Nothing here needs JAX."""
