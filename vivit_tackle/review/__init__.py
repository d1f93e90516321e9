"""The local page for watching, correcting and labelling. It does not load JAX."""
