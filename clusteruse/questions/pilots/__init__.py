"""What went on inside pilot jobs. docs/pilots.md defines the figures."""
