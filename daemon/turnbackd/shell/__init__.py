"""What a shell command would run, and on which paths. Nothing here runs a program or writes a file."""
