"""RADICAL-Pilot sessions: descriptions from their JSON, times from their profiles."""
