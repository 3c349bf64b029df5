"""Finding, unpacking and decoding files, and caching what they gave."""
