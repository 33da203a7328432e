"""What Turnback puts on the machine, and needs in order to start: the service and the hook's program."""
