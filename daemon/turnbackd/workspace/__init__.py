"""The workspaces that are watched, and the worker thread of each."""
