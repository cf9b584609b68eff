"""The consumer, and what it and its viewers say to each other."""
