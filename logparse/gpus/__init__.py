"""What GPUs were doing, and for whom."""
