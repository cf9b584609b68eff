"""The two-level incremental SVD: arrays in, arrays out."""
