"""Where the capacity went, from snapshots."""
