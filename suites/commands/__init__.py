"""One module for each suite. Its `main` takes a `Parser` and gives the exit status."""
