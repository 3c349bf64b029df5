"""What went on inside pilot jobs. docs/reference/pilots.md defines the figures."""
