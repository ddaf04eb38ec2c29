//! Which lane each lane reads, in an instruction that exchanges values.
//!
//! Engines and observers get the same table, so neither need know the rules.

use wavetrap_isa::op::{LaneOp, Op, Shuffle, Type};
use wavetrap_isa::{Dpp, Operand};
use wavetrap_semantics::places::float_bits;

use crate::site::Site;
use crate::wave::{Wave, lanes_of};

/// In a table of lanes: this lane gets zero, or keeps its value.
pub const NO_LANE: u8 = 255;

pub type Routes = [u8; 64];

/// For an instruction that exchanges values between lanes, DPP included: the lane from which each lane takes its
/// first source, or [`NO_LANE`] where that is inactive or beyond the row.
pub fn lane_sources(wave: &Wave, site: &Site) -> Option<[u8; 64]> {
    let exec = wave.exec();
    let (mut routes, reads_inactive) = named_lanes(wave, site)?;
    if !reads_inactive && exec.count_ones() as usize != wave.lanes() {
        routes = routes.map(|source| if exec >> (source & 63) & 1 != 0 { source } else { NO_LANE });
    }
    Some(routes)
}

/// The lanes that ask an inactive one for its value, and the lanes that they ask. An instruction that says that it wants
/// those has none. The result of `v_readlane` counts as every lane's.
pub fn fetches_from_inactive(wave: &Wave, site: &Site) -> (u64, u64) {
    let exec = wave.exec();
    let is_inactive = |source: u8| usize::from(source) < wave.lanes() && exec >> source & 1 == 0;
    if site.op == Op::Lane(LaneOp::ReadLane) {
        let named = values(wave, site.instruction.src[1])[0] as usize % wave.lanes();
        return if exec != 0 && is_inactive(named as u8) { (!0, 1 << named) } else { (0, 0) };
    }
    let Some((routes, reads_inactive)) = named_lanes(wave, site) else { return (0, 0) };
    let enabled = exec & site.instruction.modifiers.dpp.map_or(!0, Dpp::enabled_lanes);
    let missed = |lane: usize| match site.op {
        // Which lane would have sent it a value is not known.
        Op::Lane(LaneOp::Push) => (routes[lane] == NO_LANE).then_some(0),
        _ if reads_inactive && site.op != Op::Lane(LaneOp::SwapWaveHalves) => None,
        _ => is_inactive(routes[lane]).then(|| 1 << routes[lane]),
    };
    let misses = lanes_of(enabled).filter_map(|lane| Some((lane, missed(lane)?)));
    misses.fold((0, 0), |(lanes, sources), (lane, source)| (lanes | 1 << lane, sources | source))
}

/// The lane that each lane asks for, and whether it gets that lane's value even if that is inactive.
#[inline(always)]
fn named_lanes(wave: &Wave, site: &Site) -> Option<(Routes, bool)> {
    let instruction = &site.instruction;
    let exec = wave.exec();
    let wraps_at_32 = wave.lanes() == 32 || instruction.target.permutes_within_32_lanes();
    let addressed = |lane: usize, address: u32| {
        let named = (address.wrapping_add_signed(instruction.addressing.offset) >> 2) as usize;
        if wraps_at_32 { lane & 32 | named & 31 } else { named & 63 }
    };
    Some(match (site.op, instruction.modifiers.dpp) {
        (_, Some(dpp @ (Dpp::Row { fetch_inactive, .. } | Dpp::Eight { fetch_inactive, .. }))) => {
            (**site.dpp_routes.get_or_init(|| Box::new(dpp_routes(dpp))), fetch_inactive)
        }
        (Op::Lane(LaneOp::Pull { from_inactive }), _) => {
            let addresses = values(wave, instruction.addressing.vector);
            (table(|lane| addressed(lane, addresses[lane])), from_inactive)
        }
        (Op::Lane(LaneOp::Push), _) => {
            let addresses = values(wave, instruction.addressing.vector);
            let mut routes = [NO_LANE; 64];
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
        (Op::Lane(LaneOp::InGroup(shuffle)), _) => {
            let [number, size] = [1, 2].map(|index| values(wave, instruction.src[index])[0] as usize);
            (table(|lane| shuffled(shuffle, number, size.clamp(1, wave.lanes()), lane)), true)
        }
        (Op::Lane(LaneOp::SwapWaveHalves), _) => (table(|lane| lane ^ (wave.lanes() - 32)), true),
        _ => return None,
    })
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
        Operand::Literal(value) | Operand::WideLiteral([value, _]) => values.fill(value),
        Operand::Float(value) => values.fill(float_bits(value, Type::F32) as u32),
        Operand::None | Operand::Special(_) => {}
    }
    values
}

fn shuffled(shuffle: Shuffle, number: usize, size: usize, lane: usize) -> usize {
    let first = lane / size * size;
    match shuffle {
        Shuffle::Broadcast => first + number % size,
        Shuffle::Up if lane - first >= number => lane - number,
        Shuffle::Down if lane + number < first + size => lane + number,
        // As `__shfl_xor` does, it reads earlier groups, and no later ones.
        Shuffle::Xor if lane ^ number < first + size => lane ^ number,
        _ => lane,
    }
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

fn dpp_routes(dpp: Dpp) -> Routes {
    table(|lane| {
        let row = lane & !15;
        let place = lane & 15;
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
            _ => NO_LANE.into(),
        }
    })
}
