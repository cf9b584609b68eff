"""The windows. Everything that imports Qt is here; it draws and computes nothing else."""
