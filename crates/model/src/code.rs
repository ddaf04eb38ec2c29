//! The code that a snapshot carries, so that it can be read on another machine.

use serde::{Deserialize, Serialize};

use crate::{Address, Word};

/// A whole ELF code object, with its symbols and line tables.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CodeObject {
    /// The file or URI that it came from.
    pub name: String,
    /// Added to an address in the ELF file, this gives the GPU's address.
    pub load_base: Address,
    /// Empty when a dump only names the object.
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

/// Machine code as it was read from the GPU's memory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CodeBytes {
    /// Which of [`Snapshot::parts`](crate::Snapshot::parts) it came from.
    pub part: u32,
    pub vmid: Option<u8>,
    /// Need not be the start of an instruction. Views find one from a shader's start, or from a wave's PC.
    pub address: Address,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

/// A program that the command stream points to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Shader {
    pub vmid: Option<u8>,
    pub address: Address,
    /// In bytes.
    pub size: u64,
    /// Such as `compute`, `vertex` or `pixel`.
    pub stage: Option<String>,
    /// The registers that the command stream set for it, by name.
    pub registers: Vec<(String, Word)>,
}

/// What another tool's listing says of one instruction.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ListedInstruction {
    /// Which of [`Snapshot::parts`](crate::Snapshot::parts) it came from.
    pub part: u32,
    pub address: Address,
    pub text: String,
    pub symbol: Option<String>,
    /// From that symbol, in bytes.
    pub offset: Option<u64>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

/// The text of a source line, kept for when the file is not at hand.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct SourceLine {
    pub file: String,
    pub line: u32,
    pub text: String,
}
