"""Merges sheets into a library, and writes its edits into them."""
