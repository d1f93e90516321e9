"""Neural networks, and nothing else."""
