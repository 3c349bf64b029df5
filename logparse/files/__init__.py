"""Files to blocks of text: finding, unpacking and decoding them, and the cache."""
