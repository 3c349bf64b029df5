"""This host's GPUs to log lines."""
