"""The parts of scripts/suites/rocm."""
