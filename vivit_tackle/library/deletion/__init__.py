"""Deletes videos, athletes and models for good."""
