//! What has to come between the two instructions of a hazard.

use super::issue::{File, How, Issue};
use super::kind::Kind;

/// No source says how long a write of an SGPR takes to settle. Compilers have taken ten instructions to be enough.
const SGPR_WRITE_STATES: u8 = 10;
/// LLVM looks no further back for the other accesses of a clause.
const LONGEST_CLAUSE: u8 = 5;
/// A wave stalls before `xcnt` overflows.
const MOST_TRANSLATIONS: u8 = 63;
/// In vector instructions.
const LONGEST_PRODUCT: u8 = 9;
/// In wait states. No pipeline is so deep, and no search has to go further.
const LONGEST_HAZARD: u8 = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cover {
    /// The rule says how many, and never more than this.
    WaitStates(u8),
    /// Any instruction of another kind than the two. They are in one *clause* until then.
    OtherKind,
    VectorInstruction,
    /// The rule says how many.
    VectorInstructions,
    /// Not a `v_nop`, which is dropped early.
    WorkingVectorInstruction,
    /// Six vector instructions, two transcendental ones, or `va_vdst`.
    VectorResults,
    /// A vector instruction, or `vm_vsrc`.
    MemorySources,
    /// A scalar instruction that computes, or a wait for scalar loads.
    ScalarInstruction,
    /// A vector instruction that writes an SGPR, or `sa_sdst`.
    ExecRead,
    /// These three are `sa_sdst`, `va_sdst` and `va_vcc`.
    ScalarWrite,
    VectorWrite,
    VccWrite,
    Exports,
    /// Three wait states, a vector instruction or any wait.
    FloatAtomic,
    /// `s_wait_xcnt`, or anything else that shows an access's address to be translated.
    Translation,
}

/// What has come since the first instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Elapsed {
    /// Wait states, or what else the cover counts.
    pub count: u8,
    transcendentals: u8,
    /// Further wait states, which slow instructions have taken, or matrix instructions have spent waiting for each other.
    /// LLVM does not count them.
    stalls: u8,
    /// How many more the last of those keeps the matrix unit busy.
    busy: u8,
}

impl Elapsed {
    /// Takes in another path from the same instruction. Gives whether that is shorter.
    pub fn join(&mut self, other: &Elapsed) -> bool {
        let is_shorter = other < self;
        if is_shorter {
            *self = *other;
        }
        is_shorter
    }

    /// With the stalls, when `next` is issued.
    pub(super) fn with_stalls(self, next: &Issue) -> u8 {
        self.count.saturating_add(self.stalls).saturating_add(if next.is(Kind::MFMA) { self.busy } else { 0 })
    }

    #[inline]
    fn with(self, next: &Issue) -> Elapsed {
        let busy = if next.is(Kind::MFMA) { next.passes } else { self.busy };
        let quarter_rate = if next.is(Kind::SLOW_PRODUCT) { 3 } else { 0 };
        let stalls = (self.with_stalls(next) - self.count).saturating_add(quarter_rate);
        Elapsed { count: self.count + next.wait_states, stalls, busy: busy.saturating_sub(next.wait_states), ..self }
    }
}

impl Cover {
    /// `None` if the hazard is over after `next`.
    #[inline]
    pub(super) fn after(self, first: &Issue, elapsed: Elapsed, next: &Issue) -> Option<Elapsed> {
        let counted = |most: u8| Some(elapsed.with(next)).filter(|later| later.count < most);
        let unless = |is_over: bool| counted(LONGEST_HAZARD).filter(|_| !is_over);
        let sgpr_write = |wait: Kind| {
            let drains = next.is(wait | Kind::SMEM) || next.is(Kind::VMEM) && !next.is(Kind::FLAT);
            counted(SGPR_WRITE_STATES).filter(|_| !drains)
        };
        // The scalar unit waits for the vector unit's writes before it reads.
        let scalar_unit_reads = |file| next.is(Kind::SALU) && next.spans(How::READS, file).next().is_some();
        // LLVM takes VCC as one register, of which only the last write counts.
        let rewrites_vcc = || next.spans(How::WRITES, File::VCC).next().is_some();
        match self {
            Cover::WaitStates(most) => counted(most),
            Cover::OtherKind => counted(LONGEST_CLAUSE).filter(|_| next.is(first.kind & (Kind::SMEM | Kind::VMEM))),
            Cover::VectorInstruction => unless(next.is(Kind::VALU)),
            Cover::VectorInstructions => {
                // LLVM counts copies as vector instructions, and often falls short on one side of a branch.
                let count = elapsed.count + u8::from(next.is(Kind::VALU | Kind::COPY));
                (count < LONGEST_PRODUCT && !next.is(Kind::BRANCH)).then_some(Elapsed { count, ..elapsed })
            }
            Cover::WorkingVectorInstruction => unless(next.is(Kind::VALU) && !next.is(Kind::V_NOP)),
            Cover::VectorResults => {
                let count = elapsed.count + u8::from(next.is(Kind::VALU));
                let transcendentals = elapsed.transcendentals + u8::from(next.is(Kind::TRANSCENDENTAL));
                let drains = next.is(Kind::VA_VDST | Kind::VMEM | Kind::LDS | Kind::EXPORT);
                (!drains && count < 6 && transcendentals < 2).then_some(Elapsed { count, transcendentals, ..elapsed })
            }
            Cover::MemorySources => unless(next.is(Kind::VALU | Kind::VM_VSRC | Kind::WAIT_FOR_ALL)),
            Cover::ScalarInstruction => {
                unless(next.is(Kind::WAIT_FOR_LGKM) || next.is(Kind::SALU) && !next.is(Kind::STEERS))
            }
            Cover::ExecRead => unless(
                next.is(Kind::SA_SDST) || next.is(Kind::VALU) && next.spans(How::WRITES, File::SCALAR).next().is_some(),
            ),
            Cover::ScalarWrite => {
                let writes_vcc = first.written().is_some_and(|span| span.file == File::VCC);
                sgpr_write(Kind::SA_SDST).filter(|_| !(writes_vcc && (scalar_unit_reads(File::VCC) || rewrites_vcc())))
            }
            Cover::VectorWrite => sgpr_write(Kind::VA_SDST).filter(|_| !scalar_unit_reads(File::SGPR)),
            Cover::VccWrite => sgpr_write(Kind::VA_VCC).filter(|_| !scalar_unit_reads(File::VCC) && !rewrites_vcc()),
            Cover::Exports => {
                unless(next.is(Kind::WAIT_FOR_EXPORTS) || first.is(Kind::LDS) && next.is(Kind::WAIT_FOR_LGKM))
            }
            Cover::FloatAtomic => counted(3).filter(|_| !next.is(Kind::VALU | Kind::WAIT)),
            Cover::Translation if first.is(Kind::SMEM) => {
                // LLVM counts on the branch after a change of EXEC, and may then remove it.
                let changes_exec = next.spans(How::WRITES, File::EXEC).next().is_some();
                unless(changes_exec || next.is(Kind::VMEM | Kind::WAIT_FOR_TRANSLATIONS | Kind::SETTLES_ADDRESSES))
            }
            Cover::Translation => {
                // Addresses are translated in order, so this counts the later accesses. A load may have waited for
                // any earlier access whose registers it overwrites.
                let count = elapsed.count + u8::from(next.is(Kind::VMEM));
                let is_awaited = next.is(Kind::WAIT_FOR_TRANSLATIONS) && next.selector <= count;
                let is_other_access =
                    next.is(Kind::SMEM | Kind::LOADS) || next.is(Kind::VMEM) && !next.is(Kind::REPEATABLE);
                let is_over =
                    is_awaited || is_other_access || next.is(Kind::SETTLES_ADDRESSES) || count == MOST_TRANSLATIONS;
                (!is_over).then_some(Elapsed { count, ..elapsed })
            }
        }
    }

    /// What mends a hazard, just before its second instruction. It lacks so many wait states.
    pub(super) fn remedy(self, lacking: u8, has_wait_alu: bool) -> String {
        let wait_alu = |field: &str| match has_wait_alu {
            true => format!("`s_wait_alu depctr_{field}(0)`"),
            false => format!("`s_waitcnt_depctr depctr_{field}(0)`"),
        };
        match self {
            Cover::WaitStates(_) | Cover::FloatAtomic if lacking > 16 => {
                format!("`s_nop 15` with `s_nop {}`", lacking - 17)
            }
            Cover::WaitStates(_) | Cover::FloatAtomic => format!("`s_nop {}`", lacking - 1),
            Cover::OtherKind => "`s_nop 0`".into(),
            Cover::VectorInstructions if lacking > 1 => format!("a row of {lacking} `v_nop`"),
            Cover::VectorInstruction | Cover::VectorInstructions => "`v_nop`".into(),
            Cover::Translation => "`s_wait_xcnt 0x0`".into(),
            Cover::WorkingVectorInstruction => "a vector instruction such as `v_mov_b32 v0, v0`".into(),
            Cover::VectorResults => wait_alu("va_vdst"),
            Cover::MemorySources => wait_alu("vm_vsrc"),
            Cover::ScalarInstruction => "`s_mov_b32 null, 0`".into(),
            Cover::ExecRead | Cover::ScalarWrite => wait_alu("sa_sdst"),
            Cover::VectorWrite => wait_alu("va_sdst"),
            Cover::VccWrite => wait_alu("va_vcc"),
            Cover::Exports => "a wait for `expcnt`".into(),
        }
    }
}
