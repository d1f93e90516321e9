"""The work folder, its trials, and what their results show."""
