"""Simulated tissue and cameras, with their ground truth."""
