"""What the user is told of a plan: its details, stops and notes."""
