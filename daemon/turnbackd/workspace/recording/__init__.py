"""What the worker writes into the journal: changes, turns, calls and results."""
