//! FPGA bus monitors and AXI waveforms.
//!
//! This crate is internal to wavetrap and has no stable interface.
