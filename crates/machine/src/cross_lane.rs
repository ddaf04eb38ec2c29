//! Operations that move values between lanes, or between registers chosen at run time.
//!
//! Every exchange is first a table of the lane that each lane reads. Observers get the same table from
//! [`lane_sources`], so they need not know the rules.

use wavetrap_isa::op::{LaneOp, Op, Type};
use wavetrap_isa::{Dpp, Encoding, Instruction, Operand, Sreg};

use crate::alu::{integer, placed_by_sdwa, selected_by_sdwa};
use crate::code::{Context, Lowered, Lowering, Next, Row, Source, Uop};
use crate::simd::{Baseline, Simd};
use crate::{Site, Wave, lanes_of, scalar};

/// In a table of lanes: this lane gets zero, or keeps its value.
pub const NO_LANE: u8 = 255;

type Routes = [u8; 64];

pub(crate) fn lower(lowering: &mut Lowering, op: LaneOp) -> Lowered {
    let (instruction, copy) = (&lowering.site.instruction, integer::copy(lowering.simd));
    let data = if op == LaneOp::Swizzle { instruction.addressing.vector } else { instruction.src[0] };
    if let LaneOp::MoveRelative { source, destination, split } = op {
        return lower_relative(lowering, instruction, [source, destination], split);
    }
    let data = lowering.source(data, Type::U32)?;
    match op {
        LaneOp::ReadLane | LaneOp::ReadFirstLane => {
            let lane = lowering.scalar_source(instruction.src[1], Type::U32)?;
            let dst = lowering.scalar_dst(instruction.dst, 1)?;
            lowering
                .emit(if op == LaneOp::ReadLane { read_lane } else { read_first_lane }, &[data, lane])
                .to_scalar(dst);
        }
        LaneOp::WriteLane => {
            let (lane, dst) =
                (lowering.scalar_source(instruction.src[1], Type::U32)?, lowering.row(instruction.dst, 1)?);
            lowering.emit(write_lane, &[data, lane]).to(dst);
        }
        LaneOp::SwapRegisters => {
            let (first, second) = (lowering.row(instruction.dst, 1)?, lowering.row(instruction.src[0], 1)?);
            let saved = lowering.compute(copy, &[Source::vector(first)], 1)?;
            lowering.emit(copy, &[data]).to(first);
            lowering.emit(copy, &[saved]).to(second);
        }
        LaneOp::SwapHalves => {
            let rows = [lowering.row(instruction.src[0], 1)?, lowering.row(instruction.dst, 1)?];
            let offsets = [1, 8].map(|bit| if instruction.modifiers.op_sel & bit != 0 { 16 } else { 0 });
            let (extract, mut halves) = (integer::extract(lowering.simd, false), [data; 2]);
            for side in 0..2 {
                let sources = [Source::vector(rows[side]), Source::constant(offsets[side]), Source::constant(16)];
                halves[1 - side] = lowering.compute(extract, &sources, 1)?;
            }
            for ((row, offset), half) in rows.into_iter().zip(offsets).zip(halves) {
                let sources = [half, Source::constant(offset), Source::constant(0xffff << offset), Source::vector(row)];
                lowering.emit(integer::insert(lowering.simd), &sources).to(row);
            }
        }
        LaneOp::SwapRelative => {
            let rows = [lowering.row(instruction.src[0], 1)?, lowering.row(instruction.dst, 1)?];
            let (indices, saved) =
                (relative_indices(lowering, [true; 2], true)?, [lowering.temporary(1)?, lowering.temporary(1)?]);
            for side in 0..2 {
                lowering
                    .emit(move_vectors, &[Source::vector(rows[side]), indices[side]])
                    .to(saved[1 - side])
                    .with([1, 0]);
            }
            for side in 0..2 {
                let sources = [Source::vector(saved[side]), Source::ZERO, indices[side]];
                lowering.emit(move_vectors, &sources).to(rows[side]).with([1, 0]);
            }
        }
        LaneOp::SwapRows(width) => {
            let (source, dst) = (lowering.row(instruction.src[0], 1)?, lowering.row(instruction.dst, 1)?);
            lowering.emit(swap_rows, &[Source::vector(source)]).to(dst).with([width.into(), 0]);
        }
        _ => {
            for selector in [instruction.addressing.vector, instruction.src[1], instruction.src[2]] {
                lowering.source(selector, Type::U32)?;
            }
            let dst = lowering.row(instruction.dst, 1)?;
            // `v_permlane16` without `bound_ctrl` leaves a lane alone whose source is inactive.
            let keeps = matches!(op, LaneOp::PermuteRow { .. }) && instruction.modifiers.op_sel & 2 == 0;
            if op != LaneOp::SwapWaveHalves || lowering.file.halves == 2 {
                lowering.emit(exchange, &[data]).to(dst).with([keeps.into(), 0]);
            }
        }
    }
    Ok(())
}

/// Reads lane `src[1]` of `src[0]`, whatever EXEC holds.
pub(crate) fn read_lane(wave: &mut Wave, uop: &Uop, _: &mut Context) -> Next {
    let lane = uop.src[1].word(wave) as usize & (wave.lanes() - 1);
    wave.scalars[usize::from(uop.scalar_dst)] = uop.src[0].lane(wave, 0, lane);
    uop.next()
}

pub(crate) fn read_first_lane(wave: &mut Wave, uop: &Uop, _: &mut Context) -> Next {
    let lane = lanes_of(wave.exec()).next().unwrap_or(0);
    wave.scalars[usize::from(uop.scalar_dst)] = uop.src[0].lane(wave, 0, lane);
    uop.next()
}

fn swap_rows(wave: &mut Wave, uop: &Uop, _: &mut Context) -> Next {
    let (width, exec, words) = (uop.extra[0] as usize, wave.exec(), crate::simd::Chunk::words_mut(&mut wave.vectors));
    for even in (0..64).filter(|lane| lane & width == 0) {
        let (source, destination) = (32 * usize::from(uop.src[0].at) + even, 32 * uop.dst.chunk() + even + width);
        let old = [words[source], words[destination]];
        words[source] = old[(exec >> even & 1) as usize];
        words[destination] = old[(!exec >> (even + width) & 1) as usize];
    }
    uop.next()
}

fn write_lane(wave: &mut Wave, uop: &Uop, _: &mut Context) -> Next {
    let lane = uop.src[1].word(wave) as usize & (wave.lanes() - 1);
    wave.lanes_mut(uop.dst, 0)[lane] = uop.src[0].lane(wave, 0, lane);
    uop.next()
}

/// For an instruction that exchanges values between lanes, DPP included: the lane from which each lane takes its
/// first source, or [`NO_LANE`] where that is inactive or beyond the row.
pub fn lane_sources(wave: &Wave, site: &Site) -> Option<[u8; 64]> {
    let (instruction, exec) = (&site.instruction, wave.exec());
    let wraps_at_32 = wave.lanes() == 32 || instruction.target.permutes_within_32_lanes();
    let addressed = |lane: usize, address: u32| {
        let named = (address.wrapping_add_signed(instruction.addressing.offset) >> 2) as usize;
        if wraps_at_32 { lane & 32 | named & 31 } else { named & 63 }
    };
    let (mut routes, reads_inactive) = match (site.op, instruction.modifiers.dpp) {
        (_, Some(Dpp::Row { fetch_inactive, .. } | Dpp::Eight { fetch_inactive, .. })) => {
            (**site.dpp_routes.as_ref()?, fetch_inactive)
        }
        (Op::Lane(LaneOp::Pull { from_inactive }), _) => {
            let addresses = values(wave, instruction.addressing.vector);
            (table(|lane| addressed(lane, addresses[lane])), from_inactive)
        }
        (Op::Lane(LaneOp::Push), _) => {
            let (addresses, mut routes) = (values(wave, instruction.addressing.vector), [NO_LANE; 64]);
            lanes_of(exec).for_each(|lane| routes[addressed(lane, addresses[lane])] = lane as u8);
            (routes, true)
        }
        (Op::Lane(LaneOp::Swizzle), _) => (table(|lane| swizzled(instruction.addressing.offset as usize, lane)), false),
        (Op::Lane(LaneOp::PermuteRow { across, per_lane }), _) => {
            let [low, high] = [1, 2].map(|index| values(wave, instruction.src[index]));
            let selector = |lane: usize| match lane % 16 {
                _ if per_lane => low[lane],
                place @ 0..8 => low[0] >> (4 * place),
                place => high[0] >> (4 * (place - 8)),
            };
            let routes = table(|lane| (lane & !15 ^ if across { 16 } else { 0 }) | selector(lane) as usize & 15);
            (routes, instruction.modifiers.op_sel & 1 != 0)
        }
        (Op::Lane(LaneOp::SwapWaveHalves), _) => (table(|lane| lane ^ (wave.lanes() - 32)), true),
        _ => return None,
    };
    if !reads_inactive && exec.count_ones() as usize != wave.lanes() {
        routes = routes.map(|source| if exec >> (source & 63) & 1 != 0 { source } else { NO_LANE });
    }
    Some(routes)
}

#[inline(always)]
fn table(source: impl Fn(usize) -> usize) -> Routes {
    std::array::from_fn(|lane| source(lane) as u8)
}

/// An operand that selects lanes.
fn values(wave: &Wave, operand: Operand) -> [u32; 64] {
    let mut values = [0; 64];
    match operand {
        Operand::Vector { first, .. } => {
            values[..wave.lanes()].copy_from_slice(wave.vector(first).unwrap_or(&[0; 64][..wave.lanes()]))
        }
        Operand::Scalar { first, .. } => values.fill(wave.scalar(first)),
        Operand::Int(value) => values.fill(value as u32),
        Operand::Literal(value) => values.fill(value),
        Operand::Float(value) => values.fill(crate::code::float_bits(value, Type::F32) as u32),
        Operand::None | Operand::Special(_) => {}
    }
    values
}

/// The pattern of `ds_swizzle`, which stays within 32 lanes.
fn swizzled(pattern: usize, lane: usize) -> usize {
    let mask = pattern & 31;
    let within = match pattern & 0xffff {
        0xe000.. => usize::from((lane as u8).reverse_bits() >> 3) >> mask.count_ones() | lane & mask,
        0xc000.. => {
            let count = pattern >> 5 & 31;
            lane & mask | (if pattern & 1 << 10 != 0 { lane + 32 - count } else { lane + count }) & !mask
        }
        0x8000.. => lane & !3 | pattern >> (2 * (lane & 3)) & 3,
        _ => (lane & mask | pattern >> 5) ^ pattern >> 10,
    };
    lane & 32 | within & 31
}

pub(crate) fn dpp_routes(instruction: &Instruction) -> Option<Box<Routes>> {
    let (dpp, none) = (instruction.modifiers.dpp?, usize::from(NO_LANE));
    Some(Box::new(table(|lane| {
        let (row, place) = (lane & !15, lane & 15);
        let control = match dpp {
            Dpp::Eight { selectors, .. } => return lane & !7 | selectors as usize >> (3 * (lane & 7)) & 7,
            Dpp::Row { control, .. } => usize::from(control),
        };
        let count = control & 15;
        match control {
            0..0x100 => lane & !3 | control >> (2 * (lane & 3)) & 3,
            0x100..0x110 if place + count < 16 => lane + count,
            0x110..0x120 if place >= count => lane - count,
            0x120..0x130 => row | (place + 16 - count) & 15,
            0x130 if lane < 63 => lane + 1,
            0x134 => (lane + 1) & 63,
            0x138 if lane > 0 => lane - 1,
            0x13c => (lane + 63) & 63,
            0x140 => lane ^ 15,
            0x141 => lane ^ 7,
            0x142 if lane >= 16 => row - 1,
            0x143 if lane >= 32 => 31,
            0x150..0x160 => row | count,
            0x160..0x170 => lane ^ count,
            _ => none,
        }
    })))
}

/// Gives each lane of `dst` that is in `written` the value of its source lane, or zero.
#[inline(always)]
fn apply(wave: &mut Wave, from: &Source, dst: Row, register: usize, routes: &Routes, written: u64) {
    // A lane with no source reads the entry after the wave's own.
    let mut values = [0; 256];
    if from.is_vector {
        let first = usize::from(from.at) + register * wave.halves();
        values[..wave.lanes()].copy_from_slice(crate::simd::Chunk::words(&wave.vectors[first..][..wave.halves()]));
    } else {
        values[..wave.lanes()].fill(from.lane(wave, register, 0));
    }
    for (lane, word) in wave.lanes_mut(dst, register).iter_mut().enumerate() {
        *word = if written >> lane & 1 != 0 { values[usize::from(routes[lane])] } else { *word };
    }
}

fn lanes_with_source(routes: &Routes) -> u64 {
    (0..64).fold(0, |mask, lane| mask | u64::from(routes[lane] != NO_LANE) << lane)
}

fn exchange(wave: &mut Wave, uop: &Uop, _: &mut Context) -> Next {
    let routes = lane_sources(wave, uop.site()).unwrap_or([NO_LANE; 64]);
    let written = wave.exec() & if uop.extra[0] != 0 { lanes_with_source(&routes) } else { !0 };
    apply(wave, &uop.src[0], uop.dst, 0, &routes, written);
    uop.next()
}

/// The first source as DPP routes it. The rest of the instruction then runs on the lanes that DPP lets write.
pub(crate) fn route_by_dpp(lowering: &mut Lowering, source: Source, words: u16) -> Lowered<Source> {
    let (routed, written) = (lowering.temporary(words)?, lowering.temporary_pair()?);
    let (enabled, needs_source) = match lowering.site.instruction.modifiers.dpp {
        Some(Dpp::Row { row_mask, bank_mask, bound_ctrl, .. }) => {
            let is_enabled = |lane: &u64| row_mask >> (lane / 16) & bank_mask >> (lane / 4 % 4) & 1 != 0;
            ((0..64).filter(is_enabled).fold(0, |mask, lane| mask | 1 << lane), !bound_ctrl)
        }
        _ => (!0, false),
    };
    let handler = |wave: &mut Wave, uop: &Uop, _: &mut Context| {
        let ([words, needs_source], routes) = (uop.extra, lane_sources(wave, uop.site()).unwrap_or([NO_LANE; 64]));
        for register in 0..words as usize {
            apply(wave, &uop.src[0], uop.dst, register, &routes, !0);
        }
        let allowed = uop.src[1].pair(wave) & if needs_source != 0 { lanes_with_source(&routes) } else { !0 };
        wave.set_mask(uop.scalar_dst, wave.exec() & allowed);
        uop.next()
    };
    let uop = lowering.emit(handler, &[source, Source::constant(enabled)]);
    uop.to(routed).to_scalar(written).with([words.into(), needs_source.into()]);
    lowering.exec = written;
    Ok(Source::vector(routed))
}

/// What M0 adds to the numbers of the source and of the destination.
fn relative_indices(lowering: &mut Lowering, indexed: [bool; 2], split: bool) -> Lowered<[Source; 2]> {
    let mut indices = [Source::ZERO; 2];
    for side in (0..2).filter(|&side| indexed[side]) {
        let (shift, mask) = if split { (16 * side as u64, 0x3ff) } else { (0, u32::MAX.into()) };
        let (at, sources) = (lowering.temporary_pair()?, [Source::constant(shift), Source::constant(mask)]);
        let handler = scalar::handler(|shift: u32, mask: u32, m0: u32| m0 >> shift & mask);
        lowering.emit(handler, &[sources[0], sources[1], Source::scalar(Sreg::M0.0)]).to_scalar(at);
        indices[side] = Source::scalar(at);
    }
    Ok(indices)
}

fn lower_relative(lowering: &mut Lowering, instruction: &Instruction, indexed: [bool; 2], split: bool) -> Lowered {
    let indices = relative_indices(lowering, indexed, split)?;
    let ty = if matches!(instruction.dst, Operand::Scalar { count: 2, .. }) { Type::U64 } else { Type::U32 };
    let source = lowering.source(instruction.src[0], ty)?;
    if instruction.encoding == Encoding::Sop1 {
        let dst = lowering.scalar_dst(instruction.dst, (ty.bits() / 32) as u8)?;
        lowering.emit(move_scalars, &[source, indices[0], indices[1]]).to_scalar(dst).with([ty.bits() / 32, 0]);
        return Ok(());
    }
    let (dst, modifiers) = (lowering.row(instruction.dst, 1)?, &instruction.modifiers);
    let (mut source, mut from) = (source, indices[0]);
    if modifiers.dpp.is_some() || modifiers.sdwa.is_some() {
        // DPP may read inactive lanes, so all lanes are fetched.
        let (all, fetched) = (lowering.temporary_pair()?, [lowering.temporary(1)?, lowering.temporary(1)?]);
        lowering.emit(scalar::handler(|mask: u64| mask), &[Source::constant(!0)]).to_scalar(all);
        for (side, register) in [source, Source::vector(dst)].into_iter().enumerate() {
            lowering.emit(move_vectors, &[register, indices[side]]).to(fetched[side]).with([1, 0]).exec = all;
        }
        let [value, old] = fetched.map(Source::vector);
        from = Source::ZERO;
        source = match modifiers.sdwa {
            Some(sdwa) => {
                let value = selected_by_sdwa(lowering, value, sdwa.src_sel[0], sdwa.sign_extend[0])?;
                placed_by_sdwa(lowering, value, sdwa, old)?.run(lowering)?
            }
            None => route_by_dpp(lowering, value, 1)?,
        };
    }
    lowering.emit(move_vectors, &[source, from, indices[1]]).to(dst).with([1, 0]);
    Ok(())
}

/// In the indexing mode of gfx8 and gfx9: M0's index if M0 enables it for this operand (3 is the destination).
fn index_for(lowering: &mut Lowering, operand: usize) -> Lowered<Source> {
    let at = lowering.temporary_pair()?;
    let handler = scalar::handler(|m0: u32, enable: u32| if m0 & enable != 0 { m0 & 0xff } else { 0 });
    lowering.emit(handler, &[Source::scalar(Sreg::M0.0), Source::constant(1 << (12 + operand))]).to_scalar(at);
    Ok(Source::scalar(at))
}

pub(crate) fn read_indexed(lowering: &mut Lowering, source: Source, operand: usize, words: u16) -> Lowered<Source> {
    let (index, value) = (index_for(lowering, operand)?, lowering.temporary(words)?);
    lowering.emit(move_vectors, &[source, index]).to(value).with([words.into(), 0]);
    Ok(Source::vector(value))
}

pub(crate) fn write_indexed(lowering: &mut Lowering, value: Row, dst: Row, words: u16) -> Lowered {
    let index = index_for(lowering, 3)?;
    lowering.emit(move_vectors, &[Source::vector(value), Source::ZERO, index]).to(dst).with([words.into(), 0]);
    Ok(())
}

/// Beyond the kernel's registers, a source reads v0 and a write is dropped.
fn move_vectors(wave: &mut Wave, uop: &Uop, _: &mut Context) -> Next {
    let [from, to] = [1, 2].map(|index| uop.src[index].word(wave) as i32 as isize);
    let (halves, own) = (wave.halves() as isize, (usize::from(wave.file.rows) * wave.halves()) as isize);
    let place = |first: usize, index: isize, word: isize| {
        let chunk = first as isize + (index + word) * halves;
        (index == 0 || (0..own).contains(&chunk)).then_some(chunk as usize)
    };
    for word in 0..uop.extra[0] as isize {
        let mut source = uop.src[0];
        if source.is_vector {
            source.at = place(source.at.into(), from, word).unwrap_or(0) as u16;
        }
        let Some(chunk) = place(uop.dst.chunk(), to, word) else { continue };
        for half in 0..wave.halves() {
            let value = match source.is_vector {
                true => wave.vectors[usize::from(source.at) + half],
                false => Baseline::splat(source.word(wave)),
            };
            match wave.scalars[usize::from(uop.exec) + half] {
                0 => {}
                u32::MAX => wave.vectors[chunk + half] = value,
                exec => Baseline::merge(&mut wave.vectors[chunk + half], &value, exec),
            }
        }
    }
    uop.next()
}

fn move_scalars(wave: &mut Wave, uop: &Uop, _: &mut Context) -> Next {
    let [from, to] = [1, 2].map(|index| uop.src[index].word(wave) as usize);
    let place =
        |first: usize, index: usize| (index == 0 || first + index < Sreg::VCC.0.into()).then_some(first + index);
    let mut source = uop.src[0];
    source.at = place(source.at.into(), from).unwrap_or(0) as u16;
    let values = [0, 1].map(|word| source.lane(wave, word, 0));
    if let Some(at) = place(uop.scalar_dst.into(), to) {
        wave.scalars[at..][..uop.extra[0] as usize].copy_from_slice(&values[..uop.extra[0] as usize]);
    }
    uop.next()
}
