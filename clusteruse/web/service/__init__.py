"""What the server has beside the page: the gate, /metrics and /api."""
