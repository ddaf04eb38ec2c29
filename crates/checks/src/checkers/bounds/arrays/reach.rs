//! The bytes that the lanes of an access touch, counted from the start of LDS or of each work-item's stack.

use std::ops::Range;
use std::sync::Arc;

use wavetrap_isa::Operand;
use wavetrap_isa::op::{Action, MemoryOp, Op, Transfer};
use wavetrap_machine::{Access, AddressSpace, At, lanes_of};

use super::layout::{Area, Layout};
use crate::meetings::is_arrival;
use crate::overruns::{Element, Meant, Overrun, Storage};
use crate::runs::Run;

/// An access that the machine has split counts as the whole one that it is a part of.
#[derive(Clone, Copy)]
pub struct Reach<'a> {
    pub layout: &'a Arc<Layout>,
    pub at: At<'a>,
    pub access: &'a Access<'a>,
    pub op: &'a MemoryOp,
}

impl<'a> Reach<'a> {
    /// `None` if the access is to no memory with arrays.
    #[inline(always)]
    pub fn of(layout: &'a Arc<Layout>, at: At<'a>, access: &'a Access<'a>) -> Option<Reach<'a>> {
        let has_arrays = match access.space {
            AddressSpace::Lds => !layout.lds.is_empty(),
            AddressSpace::Scratch => layout.checks_stack,
            AddressSpace::Global => false,
        };
        let Op::Memory(op) = &at.site.op else { return None };
        let is_followed = || match op.transfer {
            Transfer::Plain => !op.to_lds && !op.adds_lane,
            Transfer::Async | Transfer::Tensor => !is_arrival(access),
            _ => false,
        };
        (has_arrays && is_followed()).then_some(Reach { layout, at, access, op })
    }

    #[inline(always)]
    pub fn is_on_stack(&self) -> bool {
        self.access.space == AddressSpace::Scratch
    }

    /// Of an instruction with two addresses: 0 for the first and 1 for the second.
    #[inline(always)]
    pub fn part(&self) -> usize {
        let instruction = &self.at.site.instruction;
        let lane = self.access.lanes.trailing_zeros() as usize % 64;
        let is_second = match (self.access.destination, instruction.dst, instruction.addressing.vector) {
            _ if self.op.parts() == 1 => false,
            (Operand::Vector { first: own, .. }, Operand::Vector { first, .. }, _) => own != first,
            // Both may store the same register.
            (.., Operand::Vector { first, .. }) => self.at.wave.vector(first).is_some_and(|addresses| {
                addresses[lane].wrapping_add_signed(self.op.offsets(instruction)[0]) != self.start(lane) as u32
            }),
            _ => false,
        };
        is_second.into()
    }

    #[inline(always)]
    fn start_at(&self, address: u64) -> i64 {
        let own = match self.access.allocation {
            Some(stack) => {
                let interleaved = address.wrapping_sub(stack.address);
                (interleaved >> self.at.wave.lanes().trailing_zeros()) & !3 | interleaved & 3
            }
            None => address,
        };
        own as i64 - i64::from(self.access.first_byte)
    }

    #[inline(always)]
    pub fn start(&self, lane: usize) -> i64 {
        self.start_at(self.access.address(lane))
    }

    /// Compilers widen a load up to a whole dword, so only the first byte of its last one counts.
    #[inline(always)]
    fn counted_bytes(&self) -> i64 {
        let bytes = i64::from(self.op.bytes);
        if self.op.action == Action::Load { (bytes - 3).max(1) } else { bytes }
    }

    /// A quick look at all lanes. On the stack, false proves nothing.
    #[inline(always)]
    pub fn is_surely_within(&self, bytes: &Range<i64>) -> bool {
        let Run { start, end } = Run::around(self.access);
        let mut first = self.start_at(start);
        let mut last = self.start_at(end.wrapping_sub(self.access.bytes.into()));
        if self.is_on_stack() && self.access.bytes < 4 {
            (first, last) = (first & !3, last | 3);
        }
        end != u64::MAX && bytes.start <= first && last + self.counted_bytes() <= bytes.end
    }

    pub fn lanes_where(&self, holds: impl Fn(Range<i64>) -> bool) -> u64 {
        let holds = |&lane: &usize| holds(self.start(lane)..self.start(lane) + self.counted_bytes());
        lanes_of(self.access.lanes).filter(holds).fold(0, |lanes, lane| lanes | 1 << lane)
    }

    pub fn lanes_leaving(&self, bytes: &Range<i64>) -> u64 {
        self.lanes_where(|own| own.start < bytes.start || own.end > bytes.end)
    }

    pub fn area_at(&self, address: i64) -> Area<'a> {
        match self.is_on_stack() {
            true => self.layout.on_stack(address, self.at.wave, self.at.site.pc),
            false => self.layout.in_lds(address),
        }
    }

    /// The first byte outside `array` of the first of these lanes.
    pub fn first_miss(&self, array: &Area, lanes: u64) -> i64 {
        let start = self.start(lanes.trailing_zeros() as usize % 64);
        if start < array.bytes.start { start } else { start.max(array.bytes.end) }
    }

    /// `address` is the example, and `lanes` are those that leave the array.
    pub fn overrun(&self, array: &Area, address: i64, lanes: u64) -> Option<Overrun> {
        let element =
            |area: &Area| Some(Element { variable: area.variable?.clone(), offset: address - area.bytes.start });
        let last_byte = if self.access.writes() { i64::from(self.op.bytes.min(4)) - 1 } else { 0 };
        let outside = |dword: usize| {
            let is_outside = |start: i64| start < array.bytes.start || start + last_byte >= array.bytes.end;
            let lanes = if dword < self.op.dwords() { lanes } else { 0 };
            lanes & self.lanes_where(|own| is_outside(own.start + 4 * dword as i64))
        };
        Some(Overrun {
            pc: self.at.site.pc,
            storage: if self.is_on_stack() { Storage::Stack } else { Storage::Lds },
            writes: self.access.writes(),
            bytes: self.op.bytes,
            lanes_by_dword: std::array::from_fn(outside),
            meant: Meant::Element(element(array)?),
            hit: element(&self.area_at(address)),
        })
    }
}
