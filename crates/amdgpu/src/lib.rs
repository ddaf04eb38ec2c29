//! The live card, through amdgpu's debugfs.
//!
//! [`Roots`] finds a card's folder and [`Card`] opens its files. An [`Awake`] card is kept powered, may be halted, and
//! is put back as it was on every way out. [`scan`] reads its waves and their code into a snapshot.
//!
//! This crate is internal to wavetrap and has no stable interface.

mod awake;
mod card;
mod chip;
mod code;
mod discover;
mod error;
mod file;
mod gprs;
mod image;
mod memory;
mod os;
mod pm4;
mod ring;
mod scan;
mod slots;
mod watch;

pub use awake::Awake;
pub use card::Card;
pub use chip::{Chip, GcVersion};
pub use discover::{CardFolder, CardName, PciAddress, Roots};
pub use error::{Error, Result};
pub use file::{KernelFile, Opener};
pub use gprs::GprChoice;
pub use memory::{Memory, ReadWords, Unreadable};
pub use pm4::{IndirectBuffer, ShaderSearch, ShaderStart};
pub use ring::Commands;
pub use scan::{Options, Scan, busiest, scan};
pub use watch::{Stall, watch};
