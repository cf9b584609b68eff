"""Everything that imports Qt. It draws and computes nothing else."""
