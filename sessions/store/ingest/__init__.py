"""Writing records from files, pushes, exports and traces."""
