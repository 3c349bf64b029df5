"""Why nodes are down and why jobs wait, as `collect` records it."""
