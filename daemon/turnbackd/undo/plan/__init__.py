"""What becomes of each path. Pure: it reads only through `Present`, and writes nothing."""
