"""Slurm's tree of accounts, as the collector keeps it."""
