"""Agents' sessions: their hooks, turns, calls and chat. It knows nothing of the socket."""
