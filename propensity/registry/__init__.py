"""Which version of a model exists and is in use: build or reuse, compare, promote and roll back."""
