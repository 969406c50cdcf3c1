"""Finding what is wrong with specs, data and rules before any training or scoring."""
