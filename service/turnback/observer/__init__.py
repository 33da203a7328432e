"""Sees what a command really does, on Linux: the kernel holds each change until a supervisor has looked.

Every observed command waits for this to start. So it runs under `python -IS` as a top-level package, and
imports little but modules written in C. docs/observing.md has the design.
"""
