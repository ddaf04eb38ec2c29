"""One module for each benchmark. Its `main` takes a `Parser` and gives the exit status."""
