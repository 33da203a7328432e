"""Undo across workspaces: a prompt that reached into others, or ran in a linked worktree."""
