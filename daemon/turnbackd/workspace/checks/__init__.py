"""Running checks beside the worker, on request and when an agent stops."""
