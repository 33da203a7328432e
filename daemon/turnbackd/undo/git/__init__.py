"""Taking back changes to git: which pieces get which values, and the steps on files that give them."""
