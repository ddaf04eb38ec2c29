//! A process's end of the session. The runtime library has one, and so has the Python package.

pub mod counters;
pub mod messages;
pub mod socket;
