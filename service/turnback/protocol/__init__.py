"""What crosses the socket: typed messages, and errors. One module for each group of methods."""

VERSION = "0.2.0"
PROTOCOL = 1
MAX_MESSAGE_BYTES = 16 * 1024 * 1024
