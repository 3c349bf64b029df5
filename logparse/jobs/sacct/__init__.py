"""Slurm's accounting: what `sacct -P` and `sacct --json` print."""
