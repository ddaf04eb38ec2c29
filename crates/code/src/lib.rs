//! AMD GPU code objects: ELF, offload bundles, metadata, descriptors and DWARF.
//!
//! This crate is internal to wavetrap and has no stable interface.
