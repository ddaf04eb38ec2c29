"""The suites and benchmarks. `python3 -m suites --help` lists them."""
