"""The consumer: the incremental SVD, the measures taken from it, and the recording."""
