"""One module for each group of methods. `table.load_methods` finds them all."""
