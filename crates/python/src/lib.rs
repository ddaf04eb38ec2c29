//! `wavetrap._native`, the extension module of the Python package in `python/`, which has its types in `_native.pyi`.
//!
//! | Module | Its job |
//! |---|---|
//! | `command` | The whole `wavetrap` command, for the package's script |
//! | `emulator`, `kernel` | Loads kernels, and launches them on the process's own memory |
//! | `relay` | Tells `python -m wavetrap` what a launch does, and looks for Ctrl-C |
//! | `unwritten` | Marks the memory of `torch.empty` |
//!
//! It takes raw addresses and trusts them, so only the package may call it. It is internal to wavetrap and has no stable
//! interface.

mod command;
mod emulator;
mod kernel;
mod module;
mod relay;
mod unwritten;
