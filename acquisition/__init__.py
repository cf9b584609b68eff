"""Frame sources and the frame stream."""
