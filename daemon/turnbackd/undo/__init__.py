"""Undo and its relatives: select the changes, plan their reversal, report the plan, and apply it."""
