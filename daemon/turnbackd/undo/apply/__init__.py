"""Writes a plan to the disk, wholly or not at all."""
