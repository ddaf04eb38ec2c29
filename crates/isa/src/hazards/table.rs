//! The rules of each instruction set.
//!
//! The figures are from the sections "Manually Inserted Wait States" and "Dependency Resolution" of AMD's manuals, and
//! the errata from what LLVM and Mesa work round. `python3 -m suites hazards` holds them against LLVM's recogniser.

use super::cover::Cover;
use super::issue::{File, How};
use super::kind::Kind;
use super::rule::{Basis, Pair, Rule, Side, any};
use crate::{Isa, Target};

pub fn rules(target: Target) -> impl Iterator<Item = &'static Rule> + Clone {
    let groups: &[&[Rule]] = match target.isa() {
        Isa::Gfx803 => &[GCN, NARROW_STORE_PORT, SCALAR_CLAUSES, EXPORTS],
        Isa::Gfx900 | Isa::Gfx906 => &[GCN, GFX9, NARROW_STORE_PORT, SCALAR_CLAUSES, EXPORTS],
        Isa::Gfx908 => &[GCN, GFX9, NARROW_STORE_PORT, SCALAR_CLAUSES, EXPORTS, CDNA1],
        Isa::Gfx90a => &[GCN, GFX9, NARROW_STORE_PORT, SCALAR_CLAUSES, EXPORTS, FROM_CDNA2, CDNA2],
        Isa::Gfx942 => &[GCN, GFX9, SCALAR_CLAUSES, EXPORTS, FROM_CDNA2, FROM_CDNA3, CDNA3],
        Isa::Gfx950 => &[GCN, GFX9, SCALAR_CLAUSES, EXPORTS, FROM_CDNA2, FROM_CDNA3, CDNA4],
        Isa::Gfx1010 => &[RDNA1, GFX10, CMPX_PERMLANE, SCALAR_CLAUSES, EXPORTS],
        Isa::Gfx1030 => &[GFX10, EXPORTS],
        Isa::Gfx1100 => &[RDNA3, SCALAR_WRITES, WMMA, CMPX_PERMLANE, EXPORTS],
        Isa::Gfx1151 => &[SCALAR_WRITES, WMMA, CMPX_PERMLANE, EXPORTS],
        Isa::Gfx1201 => &[RDNA4, SCALAR_WRITES, WMMA, CMPX_PERMLANE, EXPORTS],
        Isa::Gfx1250 => &[CDNA5, TRANSLATIONS, WMMA, CMPX_PERMLANE],
    };
    groups.iter().copied().flatten()
}

const SALU: Side = any(&[Kind::SALU]);
const VALU: Side = any(&[Kind::VALU]);
const VMEM: Side = any(&[Kind::VMEM]);
const SMEM: Side = any(&[Kind::SMEM]);
const MEMORY: Side = any(&[Kind::VMEM, Kind::LDS]);
const MFMA: Side = any(&[Kind::MFMA]);
const ARITHMETIC: Side = VALU.except(&[Kind::MFMA]);
const MFMA_RESULT: Side = MFMA.writing(File::VECTOR);
const READS_OR_WRITES: How = How::READS.union(How::WRITES);

const VALU_WROTE: &str = "a vector instruction has written it";
const VALU_WROTE_EXEC: &str = "a vector instruction has written EXEC";
const MFMA_WROTE: &str = "a matrix instruction has written it";
const MFMA_READS: &str = "a matrix instruction has begun to read it";
const SALU_WROTE: &str = "a scalar instruction has written it";

/// The manual asks for `N` wait states.
const fn states<const N: u8>(first: Side, second: Side, reason: &'static str) -> Rule {
    Rule { reason, basis: Basis::Manual, first, second, cover: Cover::WaitStates(N), needs: |_| N }
}

/// The same, where the number depends on the two instructions.
const fn varying(first: Side, second: Side, reason: &'static str, needs: fn(Pair) -> u8) -> Rule {
    Rule { needs, ..states::<20>(first, second, reason) }
}

/// The hazard lasts until its cover comes.
const fn until(cover: Cover, first: Side, second: Side, reason: &'static str) -> Rule {
    Rule { reason, basis: Basis::Erratum, first, second, cover, needs: |_| u8::MAX }
}

const fn by(basis: Basis, rule: Rule) -> Rule {
    Rule { basis, ..rule }
}

const fn clause(first: Side, second: Side) -> Rule {
    by(Basis::Replay, until(Cover::OtherKind, first, second, "a load that is repeated with it after a page fault"))
}

const GCN: &[Rule] = &[
    Rule {
        needs: |pair| if pair.first.selector == pair.second.selector { 2 } else { 0 },
        ..states::<2>(
            any(&[Kind::SET_REGISTER]),
            any(&[Kind::SET_REGISTER, Kind::GET_REGISTER]),
            "`s_setreg` of that register",
        )
    },
    states::<5>(VALU.writing(File::SCALAR), VALU.using(How::ZERO_FLAG, File::SCALAR), VALU_WROTE),
    states::<4>(VALU.writing(File::SCALAR), VALU.using(How::LANE_NUMBER, File::SCALAR), VALU_WROTE),
    states::<4>(VALU.writing(File::VCC), any(&[Kind::DIV_FMAS]).using(How::CHOICE, File::VCC), VALU_WROTE),
    states::<5>(VALU.writing(File::SCALAR), VMEM.reading(File::SCALAR), VALU_WROTE),
    states::<1>(SALU.writing(File::M0), any(&[Kind::SENDS_M0]).reading(File::M0), SALU_WROTE),
    states::<2>(VALU.writing(File::VGPR), any(&[Kind::DPP]).reading(File::VGPR), VALU_WROTE),
    states::<5>(VALU.writing(File::EXEC), any(&[Kind::DPP]), VALU_WROTE_EXEC),
    by(Basis::Caution, states::<5>(VALU.writing(File::EXEC), VMEM.using(How::LANES, File::EXEC), VALU_WROTE)),
    clause(any(&[Kind::LOADS]).except(&[Kind::SMEM]).reading(File::VECTOR), VMEM.writing(File::VECTOR)),
    clause(any(&[Kind::LOADS]).except(&[Kind::SMEM]), any(&[Kind::LOADS_OVER_ADDRESS]).except(&[Kind::SMEM])),
    clause(any(&[Kind::LOADS_OVER_ADDRESS]).except(&[Kind::SMEM]), VMEM),
];

const SCALAR_CLAUSES: &[Rule] = &[
    clause(any(&[Kind::LOADS]).except(&[Kind::VMEM]).reading(File::SCALAR), SMEM.writing(File::SCALAR)),
    clause(any(&[Kind::LOADS]).except(&[Kind::VMEM]), any(&[Kind::LOADS_OVER_ADDRESS]).except(&[Kind::VMEM])),
    clause(any(&[Kind::LOADS_OVER_ADDRESS]).except(&[Kind::VMEM]), SMEM),
];

const STORED: Side = any(&[Kind::WIDE_STORE]).using(How::DATA, File::VECTOR);
const STORE_READS: &str = "a store of more than 8 bytes has begun to read it";
const NARROW_STORE_PORT: &[Rule] = &[states::<1>(STORED, VALU.writing(File::VECTOR), STORE_READS)];

const GFX9: &[Rule] = &[states::<1>(SALU.writing(File::M0), any(&[Kind::INDEXES_BY_M0]).reading(File::M0), SALU_WROTE)];

const EXPORTS: &[Rule] = &[by(
    Basis::Manual,
    until(
        Cover::Exports,
        any(&[Kind::EXPORT]).reading(File::VGPR),
        any(&[Kind::VALU, Kind::VMEM]).writing(File::VGPR),
        "an export or an access to GDS has begun to read it",
    ),
)];

const AGPR_WRITE: Side = any(&[Kind::WRITE_AGPR]).writing(File::AGPR);
const AGPR_READ: Side = any(&[Kind::READ_AGPR]).reading(File::AGPR);
const MATRIX_UNIT: Side = any(&[Kind::MFMA, Kind::WRITE_AGPR]);

const CDNA1: &[Rule] = &[
    states::<2>(VALU.writing(File::VGPR), MATRIX_UNIT.reading(File::VGPR), VALU_WROTE),
    states::<4>(VALU.writing(File::EXEC), MATRIX_UNIT, VALU_WROTE_EXEC),
    varying(MFMA_RESULT, MFMA.using(How::ADDEND, File::AGPR), MFMA_WROTE, |pair| if pair.is_exact { 0 } else { 2 }),
    states::<4>(MFMA_RESULT, MFMA.using(How::FACTOR, File::AGPR), MFMA_WROTE),
    varying(MFMA_RESULT, AGPR_READ, MFMA_WROTE, |pair| pair.first.passes + 2),
    varying(MFMA_RESULT, AGPR_WRITE, MFMA_WROTE, |pair| pair.first.passes - 1),
    varying(MFMA.using(How::ADDEND, File::AGPR), AGPR_WRITE, MFMA_READS, |pair| pair.first.passes.saturating_sub(3)),
    states::<1>(AGPR_WRITE, MFMA.using(How::ADDEND, File::AGPR), VALU_WROTE),
    states::<3>(AGPR_WRITE, any(&[Kind::MFMA, Kind::READ_AGPR]).using(How::FACTOR, File::AGPR), VALU_WROTE),
    by(
        Basis::Erratum,
        states::<2>(any(&[Kind::READ_AGPR]).writing(File::VGPR), MEMORY.reading(File::VGPR), VALU_WROTE),
    ),
];

const DOT_RESULT: Side = any(&[Kind::DOT]).writing(File::VECTOR);
const DOT_WROTE: &str = "a dot product has written it";
const NO_MFMA: Side = any(&[Kind::VALU, Kind::VMEM, Kind::LDS]).except(&[Kind::MFMA]);
const XDL_ADDEND: Side = any(&[Kind::XDL]).using(How::ADDEND, File::VECTOR);

const FROM_CDNA2: &[Rule] = &[
    states::<2>(VALU.except(&[Kind::MFMA, Kind::DOT]).writing(File::VECTOR), MFMA.reading(File::VECTOR), VALU_WROTE),
    states::<4>(ARITHMETIC.writing(File::EXEC), MFMA, VALU_WROTE_EXEC),
    states::<3>(DOT_RESULT, NO_MFMA.using(How::READS.difference(How::ADDEND), File::VECTOR), DOT_WROTE),
    Rule {
        needs: |pair| if pair.first.mnemonic == pair.second.mnemonic { 0 } else { 3 },
        ..states::<3>(DOT_RESULT, NO_MFMA.using(How::ADDEND.union(How::WRITES), File::VECTOR), DOT_WROTE)
    },
    varying(XDL_ADDEND, ARITHMETIC.writing(File::VECTOR), MFMA_READS, |pair| pair.first.passes - 1),
    by(Basis::Caution, varying(XDL_ADDEND, MEMORY.writing(File::VECTOR), MFMA_READS, |pair| pair.first.passes - 1)),
    by(Basis::Caution, states::<2>(any(&[Kind::DGEMM]), any(&[Kind::FMA_F64]), "a matrix product of doubles")),
];

/// The rules for the result of an MFMA, from CDNA's second generation to its fourth.
const fn mfma_result<const GENERATION: u8>() -> [Rule; 5] {
    let loaded = MEMORY.writing(File::VECTOR);
    [
        varying(MFMA_RESULT, MFMA.using(How::ADDEND, File::VECTOR), MFMA_WROTE, until_addend::<GENERATION>),
        varying(MFMA_RESULT, VALU.using(How::FACTOR, File::VECTOR), MFMA_WROTE, until_stored::<GENERATION>),
        varying(
            MFMA_RESULT,
            ARITHMETIC.using(How::ADDEND.union(How::WRITES), File::VECTOR),
            MFMA_WROTE,
            until_written::<GENERATION>,
        ),
        varying(MFMA_RESULT, MEMORY.reading(File::VECTOR), MFMA_WROTE, |pair| match pair.first.passes {
            passes if pair.first.is(Kind::DGEMM) => passes * 9 / 4,
            _ => until_stored::<GENERATION>(pair),
        }),
        by(Basis::Caution, varying(MFMA_RESULT, loaded, MFMA_WROTE, until_written::<GENERATION>)),
    ]
}

/// Until the result can be overwritten.
fn until_written<const GENERATION: u8>(Pair { first, .. }: Pair) -> u8 {
    match first.passes {
        4 if first.is(Kind::DGEMM) => 6,
        _ if first.is(Kind::DGEMM) => 11,
        passes if first.is(Kind::XDL) => passes + 3 + u8::from(GENERATION == 4 && passes > 2),
        passes => passes + 2,
    }
}

/// Until it can be read from its registers.
fn until_stored<const GENERATION: u8>(pair: Pair) -> u8 {
    let is_slow = GENERATION == 4 && pair.first.is(Kind::DGEMM) && pair.first.passes > 4;
    if is_slow { 19 } else { until_written::<GENERATION>(pair) }
}

/// Until it can be handed to the next MFMA, which adds to it.
fn until_addend<const GENERATION: u8>(Pair { first, second, is_exact }: Pair) -> u8 {
    let passes = first.passes;
    let are_small_doubles = first.is(Kind::DGEMM) && second.is(Kind::DGEMM) && passes == 4 && second.passes == 4;
    match passes {
        _ if is_exact && are_small_doubles => 4,
        2 if is_exact && GENERATION > 2 => 2,
        _ if is_exact => 0,
        _ if second.is(Kind::XDL) && !first.is(Kind::XDL) => 0,
        4 if first.is(Kind::DGEMM) => 4,
        _ if first.is(Kind::DGEMM) && GENERATION == 4 => 17,
        _ if first.is(Kind::DGEMM) => 9,
        _ if GENERATION == 2 => passes + u8::from(second.is(Kind::DGEMM)),
        _ if first.is(Kind::XDL) => passes + 1 + u8::from(GENERATION == 4 && (passes > 2 || second.is(Kind::XDL))),
        _ => passes,
    }
}

const CDNA2: &[Rule] = &mfma_result::<2>();
const CDNA3: &[Rule] = &mfma_result::<3>();
const CDNA4: &[Rule] = &mfma_result::<4>();

const SHIFTED: &str = "a result has been moved into a part of it";
const LANE_ACCESS: Side = any(&[Kind::READ_LANE, Kind::WRITE_LANE]);

const FROM_CDNA3: &[Rule] = &[
    states::<2>(STORED, VALU.writing(File::VECTOR), STORE_READS),
    states::<2>(VALU.writing(File::SCALAR), VALU.using(How::SOURCE, File::SCALAR), VALU_WROTE),
    by(Basis::Erratum, states::<2>(VALU.writing(File::SCALAR), VALU.using(How::CHOICE, File::SCALAR), VALU_WROTE)),
    states::<4>(VALU.writing(File::EXEC), LANE_ACCESS, VALU_WROTE_EXEC),
    states::<1>(VALU.writing(File::VGPR), any(&[Kind::READ_LANE]).reading(File::VGPR), VALU_WROTE),
    states::<1>(any(&[Kind::SHIFTS_RESULT]).writing(File::VGPR), VALU.reading(File::VGPR), SHIFTED),
    states::<1>(
        any(&[Kind::TRANSCENDENTAL]).writing(File::VGPR),
        VALU.except(&[Kind::TRANSCENDENTAL]).reading(File::VGPR),
        "a transcendental instruction has written it",
    ),
    // Only gfx950 has such instructions.
    states::<4>(any(&[Kind::CMPX]), any(&[Kind::PERMLANE]), VALU_WROTE_EXEC),
    states::<2>(VALU.writing(File::VGPR), any(&[Kind::PERMLANE]).reading(File::VGPR), VALU_WROTE),
    by(Basis::Caution, states::<2>(VALU.writing(File::SCALAR), VALU.using(How::CARRY, File::SCALAR), VALU_WROTE)),
    by(Basis::Caution, states::<1>(any(&[Kind::SHIFTS_RESULT]).writing(File::VGPR), VALU.writing(File::VGPR), SHIFTED)),
    by(
        Basis::Caution,
        states::<1>(
            any(&[Kind::SEEMS_TO_SHIFT]).writing(File::VGPR),
            VALU.using(READS_OR_WRITES, File::VGPR),
            "a packed instruction has written it",
        ),
    ),
];

const RDNA1: &[Rule] = &[
    until(
        Cover::MemorySources,
        MEMORY.reading(File::SCALAR),
        any(&[Kind::SALU, Kind::SMEM]).writing(File::SCALAR),
        "an access to memory has begun to read it",
    ),
    until(
        Cover::ScalarInstruction,
        SMEM.reading(File::SCALAR),
        VALU.writing(File::SCALAR),
        "a scalar load has begun to read it",
    ),
    until(
        Cover::ExecRead,
        SALU.reading(File::EXEC),
        VALU.writing(File::EXEC),
        "a scalar instruction has begun to read it",
    ),
];

const GFX10: &[Rule] = &[Rule {
    needs: |_| 3,
    ..until(Cover::FloatAtomic, any(&[Kind::FLOAT_ATOMIC]), any(&[Kind::SET_DENORMALS]), "an atomic on floats")
}];

const CMPX_PERMLANE: &[Rule] =
    &[until(Cover::WorkingVectorInstruction, any(&[Kind::CMPX]), any(&[Kind::PERMLANE]), VALU_WROTE_EXEC)];

const WMMA: &[Rule] = &[by(
    Basis::Manual,
    until(
        Cover::VectorInstruction,
        any(&[Kind::WMMA]).writing(File::VGPR),
        any(&[Kind::WMMA]).using(How::FACTOR, File::VGPR),
        MFMA_WROTE,
    ),
)];

const RDNA3: &[Rule] = &[until(
    Cover::VectorResults,
    any(&[Kind::TRANSCENDENTAL]).writing(File::VGPR),
    VALU.reading(File::VGPR),
    "a transcendental instruction has written it",
)];

const PRIMED: &str = "a write to it, while the vector unit holds a copy from an earlier read";

const SCALAR_WRITES: &[Rule] = &[
    until(Cover::ScalarWrite, SALU.using(How::WRITES_PRIMED, File::GENERAL), VALU.reading(File::GENERAL), PRIMED),
    until(Cover::ScalarWrite, SALU.using(How::WRITES_PRIMED, File::SGPR), SALU.reading(File::SGPR), PRIMED),
];

const RDNA4: &[Rule] = &[
    until(Cover::VectorWrite, VALU.using(How::WRITES_PRIMED, File::SGPR), VALU.reading(File::SGPR), PRIMED),
    until(Cover::VccWrite, VALU.using(How::WRITES_PRIMED, File::VCC), VALU.reading(File::VCC), PRIMED),
];

/// The hazard lasts for as many vector instructions as `needs` says.
const fn beside(first: Side, second: Side, reason: &'static str, needs: fn(Pair) -> u8) -> Rule {
    Rule { reason, basis: Basis::Manual, first, second, cover: Cover::VectorInstructions, needs }
}

const XDL: Side = any(&[Kind::XDL]);
const TRANSCENDENTAL: Side = any(&[Kind::TRANSCENDENTAL]);
const BESIDE_XDL: Side = VALU.except(&[Kind::WMMA, Kind::TRANSCENDENTAL]);
const BESIDE_TRANSCENDENTAL: Side = VALU.except(&[Kind::TRANSCENDENTAL]);
/// LLVM 22 overlooks what a dual instruction writes, so its own code has no padding there.
const WRITES_BESIDE_XDL: Side = VALU.except(&[Kind::WMMA, Kind::TRANSCENDENTAL, Kind::DUAL]).writing(File::VGPR);
const WRITES_BESIDE_TRANSCENDENTAL: Side = VALU.except(&[Kind::TRANSCENDENTAL, Kind::DUAL]).writing(File::VGPR);

/// Those of doubles run on the ordinary unit.
fn after_transcendental(pair: Pair) -> u8 {
    (!pair.first.mnemonic.ends_with("f64")).into()
}

/// Matrix and transcendental instructions run beside the later ones of their wave, and nothing holds those back.
const CDNA5: &[Rule] = &[
    beside(XDL.writing(File::VGPR), XDL.using(How::FACTOR, File::VGPR), MFMA_WROTE, |pair| pair.first.passes + 1),
    beside(XDL.writing(File::VGPR), WRITES_BESIDE_XDL, MFMA_WROTE, |pair| pair.first.passes),
    beside(XDL.writing(File::VGPR), BESIDE_XDL.reading(File::VGPR), MFMA_WROTE, |pair| pair.first.passes),
    beside(XDL.using(How::FACTOR, File::VGPR), WRITES_BESIDE_XDL, MFMA_READS, |pair| pair.first.passes),
    beside(
        TRANSCENDENTAL.writing(File::VGPR),
        BESIDE_TRANSCENDENTAL.reading(File::VGPR),
        "a transcendental instruction has written it",
        after_transcendental,
    ),
    beside(
        TRANSCENDENTAL.reading(File::VGPR),
        WRITES_BESIDE_TRANSCENDENTAL,
        "a transcendental instruction has begun to read it",
        after_transcendental,
    ),
];

/// An access is repeated with the same registers if its address cannot be translated at once.
const fn translation(first: Side, second: Side) -> Rule {
    let files = File::VECTOR.union(File::SCALAR);
    let first = first.using(How::READS.union(How::LANES), files);
    let reason = "an access that reads it again after a page fault";
    by(Basis::Replay, until(Cover::Translation, first, second.writing(files), reason))
}

const TRANSLATIONS: &[Rule] = &[
    translation(any(&[Kind::REPEATABLE]).except(&[Kind::SMEM]), any(&[Kind::SALU, Kind::VALU, Kind::LDS])),
    translation(any(&[Kind::REPEATABLE]).except(&[Kind::VMEM]), any(&[Kind::SALU, Kind::VALU, Kind::SMEM])),
];
