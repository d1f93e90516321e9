"""Measurements of speed. docs/performance.md has the current figures and their method."""
