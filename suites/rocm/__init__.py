"""The parts of the `rocm` suite."""
