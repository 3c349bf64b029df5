"""Slurm's accounting records to daily files."""
