//! Which registers may still be read, from a look at the code that lies just ahead.
//!
//! A vector write replaces only the active lanes. So it ends the life of an earlier value if EXEC has not changed since
//! that was written, and otherwise only for the reads that come before EXEC next *widens*. Where the look ends, or the
//! code does what it cannot follow, all is live.

use std::collections::VecDeque;
use std::ops::{BitOr, Not};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use wavetrap_isa::op::{BranchIf, Control, Op, Register, Routing, Space, Transfer, Use};
use wavetrap_isa::{Sreg, Vreg};
use wavetrap_semantics::places::{RegisterFile, hidden};

use crate::site::Site;

const FIRST_ROW: usize = 256;
/// A chip with AGPRs has fewer rows in all.
const WORDS: usize = (FIRST_ROW + Vreg::MOST_VGPRS as usize) / 64;

/// A bit for each place in the scalar file, and then one for each row.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Set([u64; WORDS]);

impl Set {
    const ALL: Set = Set([!0; WORDS]);

    fn of<'a>(uses: impl Iterator<Item = &'a Use>, file: RegisterFile) -> Set {
        let mut set = Set::default();
        for register in uses.flat_map(Use::registers) {
            let bit = match register {
                Register::Scalar(Sreg(number)) => number.into(),
                Register::Scc => hidden::SCC.into(),
                Register::Vector(number) => file.row(number, 1).map_or(0, |row| FIRST_ROW + usize::from(row)),
            };
            set.0[bit / 64] |= 1 << (bit % 64);
        }
        set
    }

    fn has(&self, bit: usize) -> bool {
        self.0[bit / 64] >> (bit % 64) & 1 != 0
    }

    fn without(self, other: Set) -> Set {
        !(!self | other)
    }
}

impl BitOr for Set {
    type Output = Set;
    fn bitor(self, other: Set) -> Set {
        Set(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }
}

impl Not for Set {
    type Output = Set;
    fn not(self) -> Set {
        Set(self.0.map(|word| !word))
    }
}

/// What is live before one instruction.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Live {
    /// Of the values that were written under the present EXEC.
    under_this_exec: Set,
    /// Of all others. It includes the next.
    in_active_lanes: Set,
    /// Those that may be read in lanes that are inactive now.
    in_any_lane: Set,
}

impl Live {
    pub const ALL: Live = Live { under_this_exec: Set::ALL, in_active_lanes: Set::ALL, in_any_lane: Set::ALL };

    /// Some instructions read EXEC and M0 without saying so.
    pub fn has_scalar(&self, at: u8) -> bool {
        at & !1 == Sreg::EXEC.0 || at == Sreg::M0.0 || self.in_active_lanes.has(at.into())
    }

    pub fn has_row(&self, row: u16, is_from_this_exec: bool) -> bool {
        let set = if is_from_this_exec { &self.under_this_exec } else { &self.in_active_lanes };
        set.has(FIRST_ROW + usize::from(row))
    }

    pub fn has_inactive_lanes_of(&self, row: u16) -> bool {
        self.in_any_lane.has(FIRST_ROW + usize::from(row))
    }
}

struct Node {
    pc: u64,
    successors: [Option<u64>; 2],
    reads: Set,
    /// Registers that it writes whole.
    replaces: Set,
    replaces_scalars: Set,
    reads_any_lane: bool,
    writes_exec: bool,
    widens_exec: bool,
}

impl Node {
    /// `None` where any register may be looked at.
    fn of(site: &Site, file: RegisterFile) -> Option<Node> {
        use Control::*;
        let next = Some(site.next_pc());
        let target = site.instruction.encoded.branch_target(site.pc);
        let successors = match site.op {
            _ if site.effects.is_relative => return None,
            Op::Control(End) => [None, None],
            Op::Control(Branch(BranchIf::Always)) => [Some(target?), None],
            Op::Control(Branch(_)) => [next, Some(target?)],
            Op::Control(Hint | Wait(_) | Invalidate { .. } | WriteBack | GetPc | SetRoundMode | SetDenormalMode) => {
                [next, None]
            }
            Op::Control(Barrier | BarrierSignal { .. } | BarrierWait) => [next, None],
            Op::Control(_) | Op::Unsupported => return None,
            // Before gfx10, the image decides how many registers its address has.
            Op::Memory(op) if op.space == Space::Image => return None,
            _ => [next, None],
        };
        let writes_whole = match site.op {
            Op::Scalar(_) | Op::Alu(_) | Op::Dual(..) => site.effects.routing != Routing::AcrossLanes,
            Op::Memory(op) => op.transfer == Transfer::Plain,
            _ => false,
        };
        let whole = || site.effects.writes.iter().filter(|write| writes_whole && write.bits == !0);
        Some(Node {
            pc: site.pc,
            successors,
            reads: Set::of(site.effects.reads.iter(), file),
            replaces: Set::of(whole(), file),
            replaces_scalars: Set::of(whole().filter(|write| !matches!(write.first, Register::Vector(_))), file),
            reads_any_lane: site.effects.routing != Routing::PerLane,
            writes_exec: site.writes_exec(),
            widens_exec: site.may_widen_exec(),
        })
    }
}

#[derive(Default)]
pub struct Liveness {
    before: FxHashMap<u64, Live>,
    /// The instructions that a look found last, if it ended for lack of time. A later one takes them again.
    far: FxHashSet<u64>,
}

impl Liveness {
    /// Adds up to `most` instructions that can be reached from `start`, where the indexing mode must be off.
    pub fn look_ahead(
        &mut self,
        start: u64,
        most: usize,
        file: RegisterFile,
        mut decode: impl FnMut(u64) -> Option<Arc<Site>>,
    ) {
        let mut nodes = Vec::new();
        let mut waiting = VecDeque::from([start]);
        while let Some(pc) = waiting.pop_front().filter(|_| nodes.len() < most) {
            let is_wanted = self.far.remove(&pc) || !self.before.contains_key(&pc);
            if is_wanted && let Some(node) = decode(pc).and_then(|site| Node::of(&site, file)) {
                self.before.insert(pc, Live::default());
                waiting.extend(node.successors.into_iter().flatten());
                nodes.push(node);
            }
        }
        if nodes.len() == most {
            self.far.extend(nodes[most / 2..].iter().map(|node| node.pc));
        }
        nodes.sort_unstable_by_key(|node| std::cmp::Reverse(node.pc));
        while nodes.iter().filter(|node| self.update(node)).count() > 0 {}
    }

    /// How many of the first `rows` it takes to include all whose values may be read from `pc` on, where EXEC is full.
    pub fn rows_in_use(&self, pc: u64, rows: u16) -> u16 {
        let live = self.before(pc);
        (0..rows).rfind(|&row| live.has_row(row, true)).map_or(0, |last| last + 1)
    }

    /// Gives whether the node's sets have grown.
    fn update(&mut self, node: &Node) -> bool {
        let mut after = Live::default();
        for live in node.successors.into_iter().flatten().map(|pc| self.before(pc)) {
            after.under_this_exec = after.under_this_exec | live.under_this_exec;
            after.in_active_lanes = after.in_active_lanes | live.in_active_lanes;
            after.in_any_lane = after.in_any_lane | live.in_any_lane;
        }
        let later = if node.writes_exec { after.in_active_lanes } else { after.under_this_exec };
        let in_any_lane = if node.widens_exec { after.in_active_lanes } else { after.in_any_lane };
        let in_any_lane =
            in_any_lane.without(node.replaces_scalars) | if node.reads_any_lane { node.reads } else { Set::default() };
        let live = Live {
            under_this_exec: node.reads | later.without(node.replaces),
            in_active_lanes: node.reads | after.in_active_lanes.without(node.replaces) | in_any_lane,
            in_any_lane,
        };
        self.before.insert(node.pc, live) != Some(live)
    }

    pub fn before(&self, pc: u64) -> Live {
        self.before.get(&pc).copied().unwrap_or(Live::ALL)
    }
}
