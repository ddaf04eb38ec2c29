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
    /// Each 32 elements along K have a power of two in `src[3]` for A, and in `src[4]` for B.
    pub is_scaled: bool,
    /// CBSZ and BLGP choose the formats, and do not move lanes.
    chooses_formats: bool,
}

/// A place in the registers of one operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub item: usize,
    pub lane: usize,
}

impl MatrixOp {
    pub(super) fn of(instruction: &Instruction) -> Option<MatrixOp> {
        let (kind, name) = instruction.mnemonic.strip_prefix("v_")?.split_once('_')?;
        let family = match kind {
            "mfma" | "smfmac" => Family::Mfma,
            "wmma" if instruction.target.wmma_repeats_inputs() => Family::Wmma11,
            "wmma" | "swmmac" => Family::Wmma12,
            _ => return None,
        };
        let (result, shape) = name.trim_start_matches("scale_").split_once('_')?;
        let (size, rest) = shape.split_once('x')?;
        let rest = rest.split_once('x')?.1;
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
        let elements = usize::from(count) * 32 * 64 / result.bits();
        let blocks = if family == Family::Mfma { elements / usize::from(size).pow(2) } else { 1 };
        Some(MatrixOp {
            family,
            lanes: instruction.wave_size.lanes() as u8,
            size,
            blocks: blocks as u8,
            depth: depth.parse().ok()?,
            inputs: [input(0)?, input(1)?],
            result,
            is_sparse: kind.starts_with('s'),
            is_scaled: name.starts_with("scale_"),
            chooses_formats,
        })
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
            Family::Wmma12 => {
                self.widened(dealt(if bits == 16 { depth / 4 } else { depth / 2 }, 2, 16), depth / 2, bits)
            }
        }
    }

    /// How many items of A (0) or B (1) a lane holds.
    pub fn input_items(&self, input: usize) -> usize {
        self.input_place(input, 0, 0, self.depth(input) - 1).item + 1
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
        usize::from(set) * 2 * self.input_items(0) % 32
    }

    /// Of a sparse product: the bits of `src[2]` that hold the indices.
    pub fn index_bits(&self, instruction: &Instruction) -> u32 {
        u32::MAX >> (32 - 2 * self.input_items(0)) << self.first_index_bit(instruction)
    }

    /// Of a scaled product: where the scale of A (0) or B (1) starts in its register.
    pub fn scale_bit(&self, instruction: &Instruction, input: usize) -> usize {
        let modifiers = &instruction.modifiers;
        8 * usize::from(modifiers.op_sel >> input & 1 | (modifiers.op_sel_hi >> input & 1) << 1)
    }

    /// For A, B and C: whether the even and the odd items are negated. For C the second means `abs`, before that.
    pub fn negations(&self, instruction: &Instruction) -> [[bool; 2]; 3] {
        let modifiers = &instruction.modifiers;
        std::array::from_fn(|index| match (self.result, index) {
            (Format::F64, _) => [modifiers.blgp >> index & 1 != 0, modifiers.blgp >> index & 1 != 0 && index < 2],
            (Format::Integer { .. }, _) => [false; 2],
            _ if self.inputs[0].bits() == 8 => [false; 2],
            // The signs of B count among the elements that were chosen, as those of A do.
            (_, 0) if self.is_sparse => [modifiers.neg, modifiers.abs].map(|mask| (mask ^ mask >> 1) & 1 != 0),
            _ if self.is_sparse => [false; 2],
            _ => [modifiers.neg, modifiers.abs].map(|mask| mask >> index & 1 != 0),
        })
    }
}
