"""The frame stream over ZeroMQ."""
