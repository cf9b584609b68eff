"""Cameras through Micro-Manager: a core of our own (`mm`), or a running window's (`mm-gui`)."""
