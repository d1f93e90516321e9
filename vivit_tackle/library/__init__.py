"""A team's season: its videos, tackles, scores and every edit, and the sheets that are kept in step with it."""
