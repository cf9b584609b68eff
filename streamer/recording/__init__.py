"""Write, read and export recordings."""
