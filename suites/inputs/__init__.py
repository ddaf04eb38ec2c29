"""Generators and readers of the programs that the suites run."""
