//! Explains an access that has left its array for other LDS, another part of the stack, or other registers.

use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;
use wavetrap_code::variables::Placed;
use wavetrap_machine::{At, Flow};
use wavetrap_model::FindingKind;

use crate::context::Context;
use crate::findings::Cause;
use crate::names;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    Lds,
    Stack,
    Registers,
}

/// A byte in or near a variable.
#[derive(Clone)]
pub struct Element {
    pub variable: Arc<Placed>,
    pub offset: i64,
}

#[derive(Clone)]
pub struct Overrun {
    pub pc: u64,
    pub storage: Storage,
    pub writes: bool,
    /// For each lane.
    pub bytes: u8,
    /// For each dword of the data, the lanes in which it is outside. None has any if an earlier access went wrong.
    pub lanes_by_dword: [u64; 4],
    /// What the first of those lanes asked for.
    pub meant: Meant,
    /// What it got, if that is a variable.
    pub hit: Option<Element>,
}

#[derive(Clone)]
pub enum Meant {
    Element(Element),
    /// This index from a register of an array that has no name. It leads past all of the kernel's registers.
    Register(i64),
}

impl Overrun {
    pub fn lanes(&self) -> u64 {
        self.lanes_by_dword.iter().fold(0, |all, lanes| all | lanes)
    }

    /// For the wave of `at`, which may have gone on since.
    pub fn report(&self, context: &Context, at: At) -> Flow {
        let name = if let Meant::Element(meant) = &self.meant { &*meant.variable.name } else { "" };
        let detail = 1 << 63 | FxBuildHasher.hash_one((name, self.writes));
        let cause = Cause { kind: FindingKind::OutOfBounds, pc: self.pc, detail };
        let occurrence = context.occurrence(at, Some(self.lanes()).filter(|&lanes| lanes != 0));
        context.findings.record(cause, occurrence, |finding, _, is_example| {
            if is_example {
                finding.message = self.message();
            }
        })
    }

    fn message(&self) -> String {
        let verb = if self.writes { "write" } else { "read" };
        let Element { variable, offset } = match &self.meant {
            Meant::Element(element) => element,
            Meant::Register(index) => {
                return format!("{verb} at index {index} of an array in registers, outside all that the kernel has");
            }
        };
        let Placed { name, type_name, size, .. } = &**variable;
        let side = if *offset < 0 { "before the start" } else { "past the end" };
        let (place, rest) = match self.storage {
            Storage::Lds => ("in LDS", "other LDS"),
            Storage::Stack => ("on the stack", "another part of the stack"),
            Storage::Registers => ("in registers", "another register"),
        };
        let meant = match variable.is_array() {
            true => format!("`{}`", variable.element_at(*offset)),
            false => format!("byte {offset} of {size}"),
        };
        let hit = self.hit.as_ref().map_or(rest.into(), |hit| format!("`{}`", hit.variable.element_at(hit.offset)));
        let bytes = names::bytes(self.bytes.into());
        format!("{verb} of {bytes} at {meant}, {side} of `{name}` ({type_name} {place}), lands in {hit}")
    }
}
