//! An access as runs of adjacent bytes, so that a checker's cost follows the runs and not the lanes.

use wavetrap_emulator::{Access, At, lanes_of};
use wavetrap_isa::Operand;
use wavetrap_isa::op::{Half, Op, Transfer};

#[derive(Clone, Copy, Default)]
pub struct Run {
    pub start: u64,
    pub end: u64,
}

#[derive(Default)]
pub struct Runs {
    /// Lanes and runs that repeat the one before them are left out.
    pub runs: Vec<Run>,
    /// No two lanes touch the same byte.
    pub is_disjoint: bool,
}

impl Runs {
    /// Of up to 64 bits, as a flag is.
    #[inline]
    pub fn is_one_word(&self) -> bool {
        self.runs.len() <= 1 && self.runs.iter().all(|run| run.end - run.start <= 8)
    }

    /// Not for interleaved scratch.
    #[inline]
    pub fn split(&mut self, access: &Access) {
        let (bytes, first) = (u32::from(access.bytes), access.lanes.trailing_zeros() as usize % 64);
        let (start, count) = (access.offsets[first], access.lanes.count_ones() as usize);
        let run = |start: u32, end: u32| {
            let address = access.base.wrapping_add(start.into());
            Run { start: address, end: address + u64::from(end.wrapping_sub(start)) }
        };
        self.runs.clear();
        self.is_disjoint = true;
        if access.lanes >> first == u64::MAX >> (64 - count.max(1)) {
            let offsets = &access.offsets[first..first + count];
            let steps = offsets.iter().zip(&offsets[1..]);
            if steps.fold(0, |odd, (low, high)| odd | high.wrapping_sub(*low) ^ bytes) == 0 {
                return self.runs.push(run(start, start.wrapping_add(bytes * count as u32)));
            }
        }
        let (mut open, mut closed) = ((start, start), (0, 0));
        for lane in lanes_of(access.lanes) {
            let offset = access.offsets[lane];
            if offset == open.1 {
                open.1 = offset.wrapping_add(bytes);
                continue;
            }
            self.is_disjoint &= offset >= open.1;
            if offset.wrapping_add(bytes) != open.1 {
                if open != closed {
                    self.runs.push(run(open.0, open.1));
                }
                (closed, open) = (open, (offset, offset.wrapping_add(bytes)));
            }
        }
        if open != closed {
            self.runs.push(run(open.0, open.1));
        }
    }
}

/// The lanes that touch any of these bytes.
pub fn lanes_touching(access: &Access, start: u64, end: u64) -> u64 {
    let touches = |&lane: &usize| access.address(lane) < end && start < access.address(lane) + u64::from(access.bytes);
    lanes_of(access.lanes).filter(touches).fold(0, |lanes, lane| lanes | 1 << lane)
}

/// Whether each lane's bytes go between memory and its own registers as they are.
#[inline(always)]
pub fn moves_bytes(at: At) -> bool {
    matches!(at.site.op, Op::Memory(op) if op.transfer == Transfer::Plain)
}

/// Where a byte of an access lies in its data registers: which register, and how many bits up.
#[inline]
pub fn place_in_data(at: At, access: &Access, byte: usize) -> (usize, u32) {
    let is_high = matches!(at.site.op, Op::Memory(op) if op.half == Some(Half::High));
    let byte = usize::from(access.first_byte) + byte + 2 * usize::from(is_high);
    (byte / 4, 8 * (byte % 4) as u32)
}

/// A byte that a lane is about to store. Unknown for a load to LDS, and for a store that converts its data.
pub fn stored_byte(at: At, access: &Access, lane: usize, byte: usize) -> Option<u8> {
    let (register, shift) = place_in_data(at, access, byte);
    let word = match access.source.part(register as u8) {
        _ if !moves_bytes(at) => return None,
        Operand::Vector { first, .. } => *at.wave.vector(first)?.get(lane)?,
        Operand::Scalar { first, .. } => at.wave.scalar(first),
        _ => return None,
    };
    Some((word >> shift) as u8)
}

/// What memory holds before the access takes effect.
pub fn current_byte(at: At, access: &Access, address: u64) -> Option<u8> {
    let Some(allocation) = access.allocation else { return at.group.lds.get(address as usize).copied() };
    let mut byte = [0];
    allocation.read(address, &mut byte).map(|()| byte[0])
}
