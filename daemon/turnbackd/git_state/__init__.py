"""Git's own state as named pieces, how it is read and recorded, and the objects that it needs."""
