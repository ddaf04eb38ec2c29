//! Matrix products. An undefined element of A spoils a row of the result, and one of B a column.
//!
//! So a tile may be padded with rows and columns that were never written, as long as their results are not stored.

use wavetrap_isa::Operand;
use wavetrap_isa::op::{MatrixOp, Op, Place, Register};
use wavetrap_machine::Site;

use super::Tracer;
use super::table::{Origin, Taint};
use crate::registers;

/// The most registers that a result has.
const RESULT_WORDS: usize = 32;
const HALVES: [u32; 2] = [0xffff, 0xffff_0000];

/// Where an instruction has each *line*: a row of A and of D, or a column of B, counted through all blocks.
pub struct ProductPlaces {
    /// Of A and B: the lanes that hold each line.
    lanes: [Box<[u64]>; 2],
    /// Of D: each row's first column. The others are in the lanes that follow.
    rows: Box<[Place]>,
}

impl ProductPlaces {
    pub fn of(site: &Site) -> Option<ProductPlaces> {
        let Op::Matrix(op) = &site.op else { return None };
        let size = op.size();
        let lines = 0..op.blocks() * size;
        let lanes_of_line = |input: usize, line: usize| {
            let lane = |k| op.input_place(input, line / size, line % size, k).lane;
            (0..op.depth(input)).fold(0, |lanes, k| lanes | 1 << op.broadcast_lane(&site.instruction, input, lane(k)))
        };
        Some(ProductPlaces {
            lanes: [0, 1].map(|input| lines.clone().map(|line| lanes_of_line(input, line)).collect()),
            rows: lines.map(|line| op.result_place(line / size, line % size, 0)).collect(),
        })
    }
}

impl Tracer<'_> {
    pub(super) fn product(&mut self, op: &MatrixOp, places: &ProductPlaces) {
        let instruction = &self.at.site.instruction;
        let size = op.size();
        let mut origin = Origin(0);
        let [rows, columns] = [0, 1].map(|input| self.spoilt_lines(op, input, &places.lanes[input], &mut origin));
        // By register and half: the lanes that are undefined.
        let mut undefined = [[0u64; 2]; RESULT_WORDS];
        let half = op.result_half(instruction);
        let written = half.map_or(!0, |is_high| 0xffff << (16 * u32::from(is_high)));
        if let Some(first) = registers::of_operand(op.addend(instruction)) {
            let words = self.at.site.effects.writes.first().map_or(0, |usage| usage.count.into());
            for (register, halves) in (first..first + words).zip(&mut undefined) {
                *halves = HALVES.map(|bits| self.undefined_lanes(register, bits & written, &mut origin));
            }
        }
        let halves = if half.is_some() { 2 } else { op.result.bits() / 16 };
        for (line, &Place { item, lane }) in places.rows.iter().enumerate() {
            let spoilt = if rows >> line & 1 != 0 { u64::MAX } else { columns >> (line & !(size - 1)) };
            let lanes = (spoilt & u64::MAX >> (64 - size)) << lane;
            (item * halves..(item + 1) * halves).for_each(|at| undefined[at / 2][at % 2] |= lanes);
        }
        let all = u64::MAX >> (64 - self.at.wave.lanes());
        let origin = origin.computed_if(true);
        for (register, halves) in self.at.site.effects.writes.iter().flat_map(registers::numbers).zip(undefined) {
            let [low, high] = halves;
            for (lanes, bits) in
                [(low & high, !0), (low & !high, HALVES[0]), (high & !low, HALVES[1]), (!low & !high, 0)]
            {
                self.table.write_lanes(register, lanes & all, written, Taint { bits, origin });
            }
        }
    }

    /// A bit for each row of A (0) or column of B (1), block after block, that spoils all of its results.
    fn spoilt_lines(&self, op: &MatrixOp, input: usize, lines: &[u64], origin: &mut Origin) -> u64 {
        let instruction = &self.at.site.instruction;
        // The lanes in which some of an operand's registers are undefined, and those in which all are.
        let mut lanes_in = |operand: Operand, bits: u32| {
            let Operand::Vector { first, count } = operand else { return (0, 0) };
            let first = registers::number(Register::Vector(first));
            let each = (first..first + usize::from(count)).map(|register| self.undefined_lanes(register, bits, origin));
            each.fold((0, !0), |(some, all), lanes| (some | lanes, all & lanes))
        };
        let (partly, wholly) = lanes_in(instruction.src[input], !0);
        let mut controls = lanes_in(instruction.src[3 + input], op.scale_bits(instruction, input)).0;
        if op.scaled_run().is_some() && instruction.target.has_deep_wmma() {
            // The scales of a line are in one lane, whose partner may hold anything.
            let first_lane = |block| op.scale_place(instruction, input, block, 0, 0).lane;
            controls = (0..op.blocks()).fold(0, |lines, block| lines | controls >> first_lane(block) & 0xffff);
        }
        if op.is_sparse && input == 0 {
            controls |= lanes_in(instruction.src[2], op.index_bits(instruction)).0;
        }
        if partly | controls == 0 {
            return 0;
        }
        // Zeros in the other operand cancel any integer, and a sparse product leaves half of B out.
        let may_not_matter = !op.result.is_float() || op.is_sparse && input == 1;
        let is_spoilt = |lanes: u64| {
            controls & lanes != 0 || if may_not_matter { wholly & lanes == lanes } else { partly & lanes != 0 }
        };
        lines.iter().enumerate().fold(0, |spoilt, (line, &lanes)| spoilt | u64::from(is_spoilt(lanes)) << line)
    }

    /// The lanes in which any of these bits is undefined. `origin` takes in why.
    fn undefined_lanes(&self, register: usize, bits: u32, origin: &mut Origin) -> u64 {
        let lanes = self.table.lanes_with_undefined(register, !0, bits);
        if lanes != 0 {
            *origin = origin.or(self.table.get(register, lanes.trailing_zeros() as usize).origin);
        }
        lanes
    }
}
