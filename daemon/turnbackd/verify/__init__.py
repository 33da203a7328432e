"""Running checks beside the worker: on request, when an agent stops, and to bisect."""
