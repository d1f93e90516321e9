"""A study's report: its verdict, charts and page."""
