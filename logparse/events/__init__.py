"""Outages, reservations and sizes from slurmdbd, and what the collector could see."""
