"""The daemon's side of observing: what an observer is told, and what its command may do."""
