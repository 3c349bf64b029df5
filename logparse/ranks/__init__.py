"""Per-rank profiles of a training job: Ascend databases and PyTorch Kineto traces."""
