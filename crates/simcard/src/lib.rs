//! A simulated amdgpu debugfs, for tests of the live path. The product does not depend on it.
