"""Writing to a workspace: undo and its relatives, and the one way in which all plans are applied."""
