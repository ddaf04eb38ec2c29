"""What the `python-clients` suite and `bench python` run in processes of their own."""
