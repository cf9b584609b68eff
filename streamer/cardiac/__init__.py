"""Beats, their measures and maps, and whether enough are recorded."""
