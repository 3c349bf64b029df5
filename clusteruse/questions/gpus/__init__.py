"""Who holds the GPUs, who held them, and which sit idle."""
