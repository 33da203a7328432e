"""Undo from inside an agent's chat: the command, whether the user typed it, and the answer."""
