"""The whole product, shown on rendered drills."""
