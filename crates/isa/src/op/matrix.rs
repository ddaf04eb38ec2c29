//! Matrix products, D = A × B + C, and where each element lives.
//!
//! A lane's registers hold a run of equally wide items, from the lowest bit. In every family the rows of A and the
//! columns of B, C and D lie in consecutive lanes.

use super::Format;
use crate::{Instruction, Operand, ProductAdder, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Family {
    /// CDNA's MFMA and SMFMAC.
    Mfma,
    /// Each group of 16 lanes holds a whole copy of A and B.
    Wmma11,
    Wmma12,
    /// gfx1250's. A product of 32 rows is two blocks that share B.
    Deep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MatrixOp {
    family: Family,
    lanes: u8,
    /// D has this many rows, and as many columns.
    size: u8,
    depth: u8,
    blocks: u8,
    /// Of A and B.
    pub inputs: [Format; 2],
    /// Of C and D.
    pub result: Format,
    /// Of every four elements in a row of A, two are stored. `src[2]` says which, and C is the destination.
    pub is_sparse: bool,
    /// Each so many elements along K have a factor in `src[3]` for A, and in `src[4]` for B. Zero if they have none.
    scaled_run: u8,
    /// CBSZ and BLGP choose the formats, and do not move lanes.
    chooses_formats: bool,
}

/// A place in the registers of one operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub item: usize,
    pub lane: usize,
}

/// Where the eight bits of a scale are in its operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScalePlace {
    pub lane: usize,
    pub first_bit: usize,
}

impl MatrixOp {
    pub(super) fn of(instruction: &Instruction) -> Option<MatrixOp> {
        let (kind, name) = instruction.mnemonic.strip_prefix("v_")?.split_once('_')?;
        let family = match kind {
            "mfma" | "smfmac" => Family::Mfma,
            "wmma" | "swmmac" if instruction.target.has_deep_wmma() => Family::Deep,
            "wmma" if instruction.target.wmma_repeats_inputs() => Family::Wmma11,
            "wmma" | "swmmac" => Family::Wmma12,
            _ => return None,
        };
        let (scaled_run, name) = match name.split_once('_')? {
            ("scale", rest) => (32, rest),
            ("scale16", rest) => (16, rest),
            _ => (0, name),
        };
        let (result, shape) = name.split_once('_')?;
        let (size, rest) = shape.split_once('x')?.1.split_once('x')?;
        // Before gfx942 no underscore follows the shape. The number of blocks follows from the registers.
        let (depth, types) = rest.split_at(rest.find(|letter: char| !letter.is_ascii_digit())?);
        let types: Vec<_> = types.split('_').filter(|word| word.starts_with(char::is_alphabetic)).collect();
        let modifiers = &instruction.modifiers;
        let chooses_formats = types == ["f8f6f4"];
        let format = |name, is_negated| Format::from_name(name, instruction.target, is_negated);
        let input = |index: usize| {
            let code = usize::from([modifiers.cbsz, modifiers.blgp][index]);
            let chosen = [Format::Fp8, Format::Bf8, Format::Fp6, Format::Bf6, Format::Fp4].get(code).copied();
            if chooses_formats {
                chosen
            } else {
                format(types.get(index).or(types.first())?, modifiers.neg >> index & 1 != 0)
            }
        };
        let (size, result): (u8, _) = (size.parse().ok()?, format(result, false)?);
        let Operand::Vector { count, .. } = instruction.dst else { return None };
        let elements = usize::from(count) * 32 * instruction.wave_size.lanes() / result.bits();
        let blocks =
            if matches!(family, Family::Mfma | Family::Deep) { elements / usize::from(size).pow(2) } else { 1 };
        let op = MatrixOp {
            family,
            lanes: instruction.wave_size.lanes() as u8,
            size,
            blocks: blocks as u8,
            depth: depth.parse().ok()?,
            inputs: [input(0)?, input(1)?],
            result,
            is_sparse: kind.starts_with('s'),
            scaled_run,
            chooses_formats,
        };
        // LLVM takes RDNA 4's shallower shapes for gfx1250 too, but its manual has no layout for them.
        let is_shallow = op.inputs[0] != Format::F32 && op.depth(0) * op.inputs[0].bits() < 512;
        (family != Family::Deep || !is_shallow).then_some(op)
    }

    /// Whether it has small floats, of which results from cards show how they are added. gfx1151 is taken to add as
    /// gfx1100 does.
    pub fn has_exact_form(&self, target: Target) -> bool {
        let is_known = match target.product_adder() {
            ProductAdder::Unknown => false,
            ProductAdder::Cdna3 => !self.is_sparse,
            ProductAdder::Rdna3 | ProductAdder::Rdna4 => true,
        };
        is_known && self.result.is_float() && !matches!(self.inputs[0], Format::F32 | Format::F64)
    }

    /// M and N.
    pub fn size(&self) -> usize {
        self.size.into()
    }

    /// K, as stored in A (0) or in B (1).
    pub fn depth(&self, input: usize) -> usize {
        usize::from(self.depth) >> usize::from(self.is_sparse && input == 0)
    }

    /// How many separate products one instruction computes.
    pub fn blocks(&self) -> usize {
        self.blocks.into()
    }

    /// How many of the blocks follow each other in the registers of A and D. The others lie side by side in lanes.
    pub fn stacked_blocks(&self) -> usize {
        if self.family == Family::Deep { self.blocks() } else { 1 }
    }

    /// Where A (0) has element `k` of row `outer`, or B (1) of that column, before any broadcast.
    pub fn input_place(&self, input: usize, block: usize, outer: usize, k: usize) -> Place {
        let depth = self.depth(input);
        let bits = self.inputs[input].bits();
        // K is dealt out to groups of lanes in runs.
        let dealt = |run: usize, groups: usize, group_lanes: usize| Place {
            item: k % run + k / (run * groups) * run,
            lane: k / run % groups * group_lanes + block * self.size() + outer,
        };
        match self.family {
            Family::Mfma => {
                let group_lanes = self.size() * self.blocks();
                let groups = 64 / group_lanes;
                dealt((depth / groups).min(128 / bits).next_power_of_two(), groups, group_lanes)
            }
            Family::Wmma11 => Place { item: k, lane: outer },
            Family::Deep => {
                let run = match bits {
                    32 => 2,
                    ..8 => 32,
                    _ if self.chooses_formats || self.is_sparse && input == 1 => 16,
                    _ => 8,
                };
                let earlier = if input == 0 { block * depth / 2 } else { 0 };
                Place { item: earlier + k % run + k / (2 * run) * run, lane: k / run % 2 * 16 + outer }
            }
            Family::Wmma12 => {
                self.widened(dealt(if bits == 16 { depth / 4 } else { depth / 2 }, 2, 16), depth / 2, bits)
            }
        }
    }

    /// How many items of A (0) or B (1) a lane holds.
    pub fn input_items(&self, input: usize) -> usize {
        self.input_place(input, self.stacked_blocks() - 1, 0, self.depth(input) - 1).item + 1
    }

    /// gfx12's wave64 moves the second half of each lane's items to the upper lanes, unless all fit one register.
    fn widened(&self, place: Place, items: usize, bits: usize) -> Place {
        let kept = if self.lanes == 64 && items * bits > 32 { items / 2 } else { items };
        Place { item: place.item % kept, lane: place.lane + place.item / kept * 32 }
    }

    /// Where C and D have an element. Where [`Self::result_half`] is given, an item is a whole register.
    pub fn result_place(&self, block: usize, row: usize, column: usize) -> Place {
        let size = self.size();
        match self.family {
            Family::Mfma => {
                let height = if self.result == Format::F64 { 1 } else { 4 };
                let side_by_side = usize::div_ceil(64 * height, size * size);
                let stacked = 64 / side_by_side / size;
                let earlier = row / (height * stacked) + size / (height * stacked) * (block / side_by_side);
                let lane = column + size * (block % side_by_side + side_by_side * (row / height % stacked));
                Place { item: row % height + height * earlier, lane }
            }
            Family::Wmma11 => {
                let stacked = usize::from(self.lanes) / 16;
                Place { item: row / stacked, lane: row % stacked * 16 + column }
            }
            Family::Deep => Place { item: 8 * block + row % 8, lane: row / 8 * 16 + column },
            Family::Wmma12 => self.widened(Place { item: row % 8, lane: row / 8 * 16 + column }, 8, self.result.bits()),
        }
    }

    #[inline]
    pub fn result_items(&self) -> usize {
        (self.blocks() * self.size() * self.size()) >> self.lanes.trailing_zeros()
    }

    /// gfx11 has one 16-bit result in a register: whether in its high half.
    pub fn result_half(&self, instruction: &Instruction) -> Option<bool> {
        (self.family == Family::Wmma11 && self.result.bits() == 16).then_some(instruction.modifiers.op_sel & 4 != 0)
    }

    /// C
    pub fn addend(&self, instruction: &Instruction) -> Operand {
        if self.is_sparse { instruction.dst } else { instruction.src[2] }
    }

    /// The lane that is read in the place of `lane`, for A (0) or B (1).
    pub fn broadcast_lane(&self, instruction: &Instruction, input: usize, lane: usize) -> usize {
        let modifiers = &instruction.modifiers;
        if self.family != Family::Mfma || self.is_sparse || self.chooses_formats || self.result == Format::F64 {
            return lane;
        }
        match (input, usize::from(modifiers.blgp)) {
            (0, _) => {
                let block = lane / self.size();
                let sharing = (1 << modifiers.cbsz).min(self.blocks());
                (block / sharing * sharing + usize::from(modifiers.abid) % sharing) * self.size() + lane % self.size()
            }
            (_, 0) => lane,
            (_, half @ (1 | 2)) => lane % 32 + 32 * (half - 1),
            (_, 3) => (lane + 16) % 64,
            (_, quarter) => lane % 16 + 16 * (quarter - 4),
        }
    }

    /// Of a sparse product: where the indices start in `src[2]`. Each item of A has two bits, in its own lane.
    pub fn first_index_bit(&self, instruction: &Instruction) -> usize {
        let modifiers = &instruction.modifiers;
        let set = match self.family {
            Family::Mfma if modifiers.cbsz & 3 == 0 => modifiers.abid,
            _ => modifiers.index_key,
        };
        let Operand::Vector { count, .. } = instruction.src[2] else { return 0 };
        usize::from(set) * 2 * self.input_items(0) % (32 * usize::from(count))
    }

    /// Of a sparse product: the bits of `src[2]` that hold the indices.
    pub fn index_bits(&self, instruction: &Instruction) -> u32 {
        u32::MAX >> 32usize.saturating_sub(2 * self.input_items(0)) << (self.first_index_bit(instruction) % 32)
    }

    /// How many elements along K share a scale, if the product is scaled.
    pub fn scaled_run(&self) -> Option<usize> {
        (self.scaled_run != 0).then_some(self.scaled_run.into())
    }

    /// Of a scaled product: where A (0) has the scale for element `k` of row `outer`, or B (1) for that column.
    pub fn scale_place(
        &self,
        instruction: &Instruction,
        input: usize,
        block: usize,
        outer: usize,
        k: usize,
    ) -> ScalePlace {
        let modifiers = &instruction.modifiers;
        let run = k / self.scaled_run().unwrap_or(self.depth(input));
        let (lane, first_bit) = match (self.family, instruction.src[3 + input]) {
            (Family::Deep, Operand::Vector { .. }) if input == 0 && self.blocks() > 1 => (16 * block, 8 * run),
            (Family::Deep, Operand::Vector { .. }) => {
                (16 * usize::from([modifiers.op_sel, modifiers.op_sel_hi][input] & 1), 8 * run)
            }
            (Family::Deep, _) => (0, 0),
            // The exponent of an inline constant.
            (_, Operand::Float(_)) => (0, 23),
            _ => {
                let byte = modifiers.op_sel >> input & 1 | (modifiers.op_sel_hi >> input & 1) << 1;
                (run * self.size(), 8 * usize::from(byte))
            }
        };
        ScalePlace { lane: lane + outer, first_bit }
    }

    /// The bits of each register of that operand which hold scales.
    pub fn scale_bits(&self, instruction: &Instruction, input: usize) -> u32 {
        let ends = [0, self.depth(input) - 1].map(|k| self.scale_place(instruction, input, 0, 0, k).first_bit);
        if ends[0] == ends[1] { 0xff << ends[0] } else { !0 }
    }

    /// That of its scales, unless they are powers of two.
    pub fn scale_format(&self, instruction: &Instruction, input: usize) -> Option<Format> {
        [None, Some(Format::E5m3), Some(Format::Fp8), None][usize::from(instruction.modifiers.scale_formats[input] & 3)]
    }

    /// Whether the scales of A (0) or B (1) are all one. A WMMA takes the constant zero for that.
    pub fn has_unit_scales(&self, instruction: &Instruction, input: usize) -> bool {
        self.scaled_run == 0 || self.family == Family::Deep && instruction.src[3 + input] == Operand::Int(0)
    }

    /// For A, B and C: whether the even and the odd items are negated. For C the second means `abs`, before that.
    pub fn negations(&self, instruction: &Instruction) -> [[bool; 2]; 3] {
        let modifiers = &instruction.modifiers;
        std::array::from_fn(|index| match (self.result, index) {
            (Format::F64, _) => [modifiers.blgp >> index & 1 != 0, modifiers.blgp >> index & 1 != 0 && index < 2],
            (Format::Integer { .. }, _) => [false; 2],
            _ if self.inputs[0].bits() == 8 && self.family != Family::Deep => [false; 2],
            // The signs of B count among the elements that were chosen, as those of A do.
            (_, 0) if self.is_sparse => [modifiers.neg, modifiers.abs].map(|mask| (mask ^ mask >> 1) & 1 != 0),
            _ if self.is_sparse => [false; 2],
            _ => [modifiers.neg, modifiers.abs].map(|mask| mask >> index & 1 != 0),
        })
    }
}
