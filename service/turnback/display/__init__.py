"""Results as text for people, in the terminal and in the console. It never calls the daemon."""
