"""Keeps the record of one workspace: changes, turns, calls, held paths and repositories."""
