"""Is the machine big enough, and what would more buy? Demand, the outlook, and replays."""
