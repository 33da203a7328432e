"""What a call or a turn destroyed, and the words in which everyone is told of it."""
