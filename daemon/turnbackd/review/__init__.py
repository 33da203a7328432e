"""Which of the agents' changes the user has not reviewed yet: a view of the journal."""
