"""The settings of a run, and the config files that give them."""
