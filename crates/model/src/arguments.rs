//! What a dump says of the arguments of kernels and functions, and of the memory that they point into.

use serde::{Deserialize, Serialize};

use crate::{Address, CodeBytes};

/// The arguments of one dispatch: as the kernel reads them, or as a log lists them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DispatchArguments {
    /// An index into [`Snapshot::dispatches`](crate::Snapshot::dispatches).
    pub dispatch: u32,
    pub segment: Option<CodeBytes>,
    pub listed: Vec<Passed>,
}

/// One argument, or one pointer within it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Passed {
    /// From 0.
    pub position: u32,
    pub name: Option<String>,
    pub pointer: Option<Address>,
    /// The memory that it points into.
    pub buffer: Option<Allocation>,
    /// Of an argument that is no pointer, as text.
    pub value: Option<String>,
}

/// A range of memory, by which an address gets a name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Allocation {
    pub address: Address,
    pub size: u64,
    /// The kernel argument or variable.
    pub name: Option<String>,
    /// Its position among the kernel's arguments, as messages count them.
    pub argument: Option<u32>,
    pub read_only: bool,
    pub freed: bool,
}

/// Stands for a kernel's name until its code object is at hand.
pub fn unnamed_kernel(descriptor: Address) -> String {
    format!("kernel at {descriptor}")
}
