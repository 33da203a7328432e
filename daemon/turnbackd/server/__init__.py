"""The socket: its server, the table of methods, and who is calling."""
