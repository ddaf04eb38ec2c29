//! Which registers may still be read, from a look at the code that lies just ahead.
//!
//! A vector write replaces only the active lanes. So it ends the life of an earlier value only if EXEC has not
//! changed since that was written. Each instruction therefore has two sets: one for values that were written under the
//! present EXEC, and one for all others. Where the look ends, or the code does what it cannot follow, all is live.

use std::ops::{BitOr, Not};

use rustc_hash::{FxHashMap, FxHashSet};
use wavetrap_isa::Sreg;
use wavetrap_isa::op::{BranchIf, Control, Op, Register, Routing, Transfer, Use};
use wavetrap_machine::Site;
use wavetrap_semantics::places::{RegisterFile, hidden};

const MOST_INSTRUCTIONS: usize = 768;
const FIRST_ROW: usize = 256;

/// A bit for each place in the scalar file, and then one for each row.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Set([u64; 12]);

impl Set {
    const ALL: Set = Set([!0; 12]);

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
pub(crate) struct Live {
    under_this_exec: Set,
    under_any_exec: Set,
}

impl Live {
    pub const ALL: Live = Live { under_this_exec: Set::ALL, under_any_exec: Set::ALL };

    /// Some instructions read EXEC and M0 without saying so.
    pub fn has_scalar(&self, at: u8) -> bool {
        at & !1 == Sreg::EXEC.0 || at == Sreg::M0.0 || self.under_any_exec.has(at.into())
    }

    pub fn has_row(&self, row: u16, is_from_this_exec: bool) -> bool {
        let set = if is_from_this_exec { &self.under_this_exec } else { &self.under_any_exec };
        set.has(FIRST_ROW + usize::from(row))
    }
}

struct Node {
    pc: u64,
    successors: [Option<u64>; 2],
    reads: Set,
    /// Registers that it writes whole.
    replaces: Set,
    replaces_scalars: Set,
    writes_exec: bool,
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
            Op::Control(Hint | Wait(_) | Invalidate | WriteBack | GetPc | SetRoundMode | SetDenormalMode) => {
                [next, None]
            }
            Op::Control(Barrier | BarrierSignal { .. } | BarrierWait) => [next, None],
            Op::Control(_) | Op::Unsupported => return None,
            _ => [next, None],
        };
        let writes_whole = match site.op {
            Op::Scalar(_) | Op::Alu(_) | Op::Dual(..) => site.effects.routing != Routing::AcrossLanes,
            Op::Memory(op) => op.transfer == Transfer::Plain,
            _ => false,
        };
        let whole = || site.effects.writes.iter().filter(|write| writes_whole && write.bits == !0);
        let writes = Set::of(site.effects.writes.iter(), file);
        Some(Node {
            pc: site.pc,
            successors,
            reads: Set::of(site.effects.reads.iter(), file),
            replaces: Set::of(whole(), file),
            replaces_scalars: Set::of(whole().filter(|write| !matches!(write.first, Register::Vector(_))), file),
            writes_exec: writes.has(Sreg::EXEC.0.into()) || writes.has(usize::from(Sreg::EXEC.0) + 1),
        })
    }
}

#[derive(Default)]
pub struct Liveness {
    before: FxHashMap<u64, Live>,
    /// Where the look ended for lack of time: the instructions that it found last.
    far: FxHashSet<u64>,
}

impl Liveness {
    /// For the code that can be reached from `start`, where the indexing mode must be off.
    pub fn ahead_of(start: u64, file: RegisterFile, mut decode: impl FnMut(u64) -> Option<Site>) -> Liveness {
        let mut nodes = Vec::new();
        let mut liveness = Liveness::default();
        let mut waiting = std::collections::VecDeque::from([start]);
        while let Some(pc) = waiting.pop_front().filter(|_| nodes.len() < MOST_INSTRUCTIONS) {
            if !liveness.before.contains_key(&pc)
                && let Some(node) = decode(pc).and_then(|site| Node::of(&site, file))
            {
                liveness.before.insert(pc, Live::default());
                waiting.extend(node.successors.into_iter().flatten());
                nodes.push(node);
            }
        }
        if nodes.len() == MOST_INSTRUCTIONS {
            liveness.far.extend(nodes[MOST_INSTRUCTIONS / 2..].iter().map(|node| node.pc));
        }
        nodes.sort_unstable_by_key(|node| std::cmp::Reverse(node.pc));
        while nodes.iter().filter(|node| liveness.update(node)).count() > 0 {}
        liveness
    }

    /// Whether a new look from `pc` would show little more.
    pub fn sees_ahead_of(&self, pc: u64) -> bool {
        self.before.contains_key(&pc) && !self.far.contains(&pc)
    }

    /// Gives whether the node's sets have grown.
    fn update(&mut self, node: &Node) -> bool {
        let mut after = Live::default();
        for live in node.successors.into_iter().flatten().map(|pc| self.before(pc)) {
            after.under_this_exec = after.under_this_exec | live.under_this_exec;
            after.under_any_exec = after.under_any_exec | live.under_any_exec;
        }
        let later = if node.writes_exec { after.under_any_exec } else { after.under_this_exec };
        let live = Live {
            under_this_exec: node.reads | later.without(node.replaces),
            under_any_exec: node.reads | after.under_any_exec.without(node.replaces_scalars),
        };
        self.before.insert(node.pc, live) != Some(live)
    }

    pub(crate) fn before(&self, pc: u64) -> Live {
        self.before.get(&pc).copied().unwrap_or(Live::ALL)
    }
}
