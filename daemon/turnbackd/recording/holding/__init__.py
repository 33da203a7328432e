"""Held paths: those that the tree does not cover, and that are stored because something may change them."""
