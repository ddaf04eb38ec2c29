//! Recognises spill code. A code object counts its spills but does not mark them, so they are known by their shape.
//!
//! A spill slot is a fixed place that the function both saves whole registers to and reloads them from: an address in
//! scratch with no per-lane part, or a lane of a VGPR. Where the metadata says that a kernel spills nothing, such
//! places are variables.

use std::collections::HashSet;

use serde::Serialize;
use wavetrap_analysis::{Function, Step};
use wavetrap_code::KernelMetadata;
use wavetrap_isa::op::{Action, Func, LaneOp, Op, Space};
use wavetrap_isa::{Operand, Vreg};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Spill {
    VgprSave,
    VgprReload,
    SgprSave,
    SgprReload,
}

impl Spill {
    pub fn is_save(self) -> bool {
        matches!(self, Spill::VgprSave | Spill::SgprSave)
    }

    fn is_scalar(self) -> bool {
        matches!(self, Spill::SgprSave | Spill::SgprReload)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Slot {
    /// The offset of a dword. The base is left out: large frames compute it anew, in any register.
    Scratch(i32),
    /// The VGPR is left out: without optimisation it is itself spilled, and comes back as another.
    Lane(i8),
    Agpr(Vreg),
}

fn candidate(step: &Step, has_matrix_code: bool) -> Option<(Spill, Vec<Slot>)> {
    let instruction = step.instruction.as_ref()?;
    let agpr = |operand| match operand {
        Operand::Vector { first, .. } if first.as_agpr().is_some() && !has_matrix_code => Some(vec![Slot::Agpr(first)]),
        _ => None,
    };
    match (step.op, instruction.src[1]) {
        (Op::Lane(LaneOp::WriteLane), Operand::Int(lane)) => Some((Spill::SgprSave, vec![Slot::Lane(lane)])),
        (Op::Lane(LaneOp::ReadLane), Operand::Int(lane)) => Some((Spill::SgprReload, vec![Slot::Lane(lane)])),
        (Op::Memory(memory), _) => {
            let may_be_scratch = memory.space == Space::Scratch
                || memory.space == Space::Buffer && !instruction.target.has_architected_scratch();
            if !may_be_scratch || instruction.addressing.vector != Operand::None || memory.bytes < 4 {
                return None;
            }
            let spill = match memory.action {
                Action::Store => Spill::VgprSave,
                Action::Load => Spill::VgprReload,
                Action::Atomic(..) => return None,
            };
            let dwords = 0..memory.dwords() as i32;
            Some((spill, dwords.map(|dword| Slot::Scratch(instruction.addressing.offset + 4 * dword)).collect()))
        }
        (Op::Alu(alu), _) if alu.func == Func::Move => match (agpr(instruction.dst), agpr(instruction.src[0])) {
            (Some(slots), None) => Some((Spill::VgprSave, slots)),
            (None, Some(slots)) => Some((Spill::VgprReload, slots)),
            _ => None,
        },
        _ => None,
    }
}

/// For each step. `metadata` is the kernel's, if the function is one.
pub(super) fn find(function: &Function, metadata: Option<&KernelMetadata>) -> Vec<Option<Spill>> {
    let has_matrix_code = function.steps.iter().any(|step| matches!(step.op, Op::Matrix(_)));
    let candidates: Vec<_> = function.steps.iter().map(|step| candidate(step, has_matrix_code)).collect();
    let uses = candidates.iter().flatten().flat_map(|(spill, slots)| slots.iter().map(|&slot| (spill.is_save(), slot)));
    let uses: HashSet<_> = uses.collect();
    let confirm = |(spill, slots): &(Spill, Vec<Slot>)| {
        let count =
            metadata.and_then(|metadata| if spill.is_scalar() { metadata.sgpr_spills } else { metadata.vgpr_spills });
        (count != Some(0) && slots.iter().any(|&slot| uses.contains(&(!spill.is_save(), slot)))).then_some(*spill)
    };
    candidates.iter().map(|candidate| candidate.as_ref().and_then(confirm)).collect()
}
