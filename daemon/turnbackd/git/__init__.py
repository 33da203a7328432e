"""Reads git's files. Git itself runs only in a scratch repository, and nothing here writes in the user's."""
