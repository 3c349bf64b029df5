"""The Capacity page and its parts."""
