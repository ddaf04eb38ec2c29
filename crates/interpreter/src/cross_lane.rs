//! Operations that move values between lanes, or between registers chosen at run time.

use wavetrap_isa::op::{LaneOp, Type};
use wavetrap_isa::{Encoding, Instruction, Operand, Sreg};
use wavetrap_machine::{Chunk, Wave, lanes_of};
use wavetrap_semantics::Engine;
use wavetrap_semantics::places::{Source, Translated};
use wavetrap_semantics::vector::operands::{placed_by_sdwa, selected_by_sdwa};
use wavetrap_semantics::vector::{copy_scalar, integer};

use crate::code::{Context, Next, Read, Registers, Uop};
use crate::lowering::Lowering;
use crate::routing::{exchange, move_vectors, read_lane};

pub(crate) fn lower(lowering: &mut Lowering, op: LaneOp) -> Translated {
    let instruction = &lowering.site.instruction;
    let data = if op == LaneOp::Swizzle { instruction.addressing.vector } else { instruction.src[0] };
    if let LaneOp::MoveRelative { source, destination, split } = op {
        return lower_relative(lowering, instruction, [source, destination], split);
    }
    let data = lowering.source(data, Type::U32)?;
    match op {
        LaneOp::ReadLane | LaneOp::ReadFirstLane => {
            let lane = lowering.scalar_source(instruction.src[1], Type::U32)?;
            let dst = lowering.places.scalar_dst(instruction.dst, 1)?;
            lowering
                .emit(if op == LaneOp::ReadLane { read_lane } else { read_first_lane }, &[data, lane])
                .to_scalar(dst);
        }
        LaneOp::WriteLane => {
            let lane = lowering.scalar_source(instruction.src[1], Type::U32)?;
            let dst = lowering.places.row(instruction.dst, 1)?;
            lowering.emit(write_lane, &[data, lane]).to(dst);
        }
        LaneOp::SwapRegisters => {
            let first = lowering.places.row(instruction.dst, 1)?;
            let second = lowering.places.row(instruction.src[0], 1)?;
            let saved = lowering.copied(Source::vector(first), Type::U32)?;
            lowering.copy(data, first);
            lowering.copy(saved, second);
        }
        LaneOp::SwapHalves => {
            let rows = [lowering.places.row(instruction.src[0], 1)?, lowering.places.row(instruction.dst, 1)?];
            let offsets = [1, 8].map(|bit| if instruction.modifiers.op_sel & bit != 0 { 16 } else { 0 });
            let extract = integer::extract::<_, Lowering>(false);
            let mut halves = [data; 2];
            for side in 0..2 {
                let sources = [Source::vector(rows[side]), Source::constant(offsets[side]), Source::constant(16)];
                halves[1 - side] = lowering.compute(extract, &sources, 1)?;
            }
            for ((row, offset), half) in rows.into_iter().zip(offsets).zip(halves) {
                let sources = [half, Source::constant(offset), Source::constant(0xffff << offset), Source::vector(row)];
                lowering.write(integer::insert::<_, Lowering>(), &sources, row);
            }
        }
        LaneOp::SwapRelative => {
            let rows = [lowering.places.row(instruction.src[0], 1)?, lowering.places.row(instruction.dst, 1)?];
            let indices = relative_indices(lowering, [true; 2], true)?;
            let saved = [lowering.places.temporary(1)?, lowering.places.temporary(1)?];
            for side in 0..2 {
                lowering
                    .emit(move_vectors(lowering.simd), &[Source::vector(rows[side]), indices[side]])
                    .to(saved[1 - side])
                    .with([1, 0]);
            }
            for side in 0..2 {
                let sources = [Source::vector(saved[side]), Source::ZERO, indices[side]];
                lowering.emit(move_vectors(lowering.simd), &sources).to(rows[side]).with([1, 0]);
            }
        }
        LaneOp::SwapRows(width) => {
            let source = lowering.places.row(instruction.src[0], 1)?;
            let dst = lowering.places.row(instruction.dst, 1)?;
            lowering.emit(swap_rows, &[Source::vector(source)]).to(dst).with([width.into(), 0]);
        }
        _ => {
            let address = lowering.source(instruction.addressing.vector, Type::U32)?;
            let low = lowering.source(instruction.src[1], Type::U32)?;
            let high = lowering.source(instruction.src[2], Type::U32)?;
            let sources = match op {
                LaneOp::Pull { .. } | LaneOp::Push => [data, address, Source::ZERO],
                LaneOp::PermuteRow { .. } | LaneOp::InGroup(_) => [data, low, high],
                _ => [data, Source::ZERO, Source::ZERO],
            };
            let dst = lowering.places.row(instruction.dst, 1)?;
            // `v_permlane16` without `bound_ctrl` leaves a lane alone whose source is inactive.
            let keeps = matches!(op, LaneOp::PermuteRow { .. }) && instruction.modifiers.op_sel & 2 == 0;
            if op != LaneOp::SwapWaveHalves || lowering.places.file.halves == 2 {
                lowering.emit(exchange(lowering.simd), &sources).to(dst).with([keeps.into(), 0]);
            }
        }
    }
    Ok(())
}

pub(crate) fn read_first_lane(wave: &mut Wave, uop: &Uop, _: &mut Context) -> Next {
    let lane = lanes_of(wave.exec()).next().unwrap_or(0);
    wave.scalars[usize::from(uop.scalar_dst)] = uop.src[0].lane(wave, 0, lane);
    uop.next()
}

fn swap_rows(wave: &mut Wave, uop: &Uop, _: &mut Context) -> Next {
    let width = uop.extra[0] as usize;
    let exec = wave.exec();
    let words = Chunk::words_mut(&mut wave.vectors);
    for even in (0..64).filter(|lane| lane & width == 0) {
        let source = 32 * usize::from(uop.src[0].at) + even;
        let destination = 32 * uop.dst.chunk() + even + width;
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

/// What M0 adds to the numbers of the source and of the destination.
fn relative_indices(lowering: &mut Lowering, indexed: [bool; 2], split: bool) -> Translated<[Source; 2]> {
    let mut indices = [Source::ZERO; 2];
    for side in (0..2).filter(|&side| indexed[side]) {
        let (shift, mask) = if split { (16 * side as u64, 0x3ff) } else { (0, u32::MAX.into()) };
        let sources = [Source::constant(shift), Source::constant(mask), Source::scalar(Sreg::M0.0)];
        let index = Lowering::concrete_scalar(|shift: u32, mask: u32, m0: u32| m0 >> shift & mask);
        indices[side] = lowering.compute_scalar(index, &sources)?;
    }
    Ok(indices)
}

fn lower_relative(lowering: &mut Lowering, instruction: &Instruction, indexed: [bool; 2], split: bool) -> Translated {
    let indices = relative_indices(lowering, indexed, split)?;
    let ty = if matches!(instruction.dst, Operand::Scalar { count: 2, .. }) { Type::U64 } else { Type::U32 };
    let source = lowering.source(instruction.src[0], ty)?;
    if instruction.encoding == Encoding::Sop1 {
        let dst = lowering.places.scalar_dst(instruction.dst, (ty.bits() / 32) as u8)?;
        lowering.emit(move_scalars, &[source, indices[0], indices[1]]).to_scalar(dst).with([ty.bits() / 32, 0]);
        return Ok(());
    }
    let dst = lowering.places.row(instruction.dst, 1)?;
    let modifiers = &instruction.modifiers;
    let mut source = source;
    let mut from = indices[0];
    if modifiers.dpp.is_some() || modifiers.sdwa.is_some() {
        // DPP may read inactive lanes, so all lanes are fetched.
        let all = lowering.places.temporary_pair()?;
        let fetched = [lowering.places.temporary(1)?, lowering.places.temporary(1)?];
        lowering.write_scalar(copy_scalar::<Lowering>(true), &[Source::constant(!0)], all);
        for (side, register) in [source, Source::vector(dst)].into_iter().enumerate() {
            lowering
                .emit(move_vectors(lowering.simd), &[register, indices[side]])
                .to(fetched[side])
                .with([1, 0])
                .exec = all;
        }
        let [value, old] = fetched.map(Source::vector);
        from = Source::ZERO;
        source = match modifiers.sdwa {
            Some(sdwa) => {
                let value = selected_by_sdwa(lowering, value, sdwa.src_sel[0], sdwa.sign_extend[0])?;
                placed_by_sdwa(lowering, value, sdwa, old)?.compute(lowering)?
            }
            None => lowering.route_by_dpp(value, 1)?,
        };
    }
    lowering.emit(move_vectors(lowering.simd), &[source, from, indices[1]]).to(dst).with([1, 0]);
    Ok(())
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
