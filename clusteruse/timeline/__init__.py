"""A cluster's use over time."""
