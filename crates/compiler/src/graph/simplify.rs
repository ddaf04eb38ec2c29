//! Rewrites an operation as it is added. Operations are written for all sources, and most come with constants.

use wavetrap_semantics::value::{Lane, Primitive, Primitive::*};

use super::{Graph, Id, Op, ZERO, fold, result_kind};

const ONES: u64 = u32::MAX as u64;

impl Graph {
    pub fn apply(&mut self, primitive: Primitive, [a, b, c]: [Id; 3]) -> Id {
        if let [Some(a), Some(b), Some(c)] = [a, b, c].map(|id| self.constant(id).map(Lane::from_bits)) {
            return self.add(Op::Constant(result_kind(primitive), fold(primitive, [a, b, c])), &[]);
        }
        let commutes = matches!(primitive, Add | Mul | MulHigh | MulHighSigned | And | Or | Xor | Equal)
            || matches!(primitive, Min | MinSigned | Max | MaxSigned | Both | Either | Differ);
        // A uniform source comes last, where it can be an immediate or a broadcast.
        let rank = |id: Id| (self[id].is_uniform, self.constant(id).is_some());
        let [a, b] = if commutes && rank(a) > rank(b) { [b, a] } else { [a, b] };
        let simpler = match self.constant(b) {
            Some(constant) => self.with_constant(primitive, a, constant),
            None => None,
        };
        simpler
            .or_else(|| self.by_form(primitive, [a, b, c]))
            .unwrap_or_else(|| self.add(Op::Apply(primitive), &[a, b, c]))
    }

    pub fn binary(&mut self, primitive: Primitive, a: Id, b: Id) -> Id {
        self.apply(primitive, [a, b, ZERO])
    }

    fn with_word(&mut self, primitive: Primitive, a: Id, word: u32) -> Id {
        let word = self.word(word);
        self.binary(primitive, a, word)
    }

    /// The first source and the constant second one, of a node that applies `primitive`.
    fn applies_constant(&self, id: Id, primitive: Primitive) -> Option<(Id, u32)> {
        let [a, b, _] = self.applies(id, primitive)?;
        Some((a, self.constant(b)? as u32))
    }

    fn with_constant(&mut self, primitive: Primitive, a: Id, constant: u64) -> Option<Id> {
        let word = constant as u32;
        let inner = self.applies_constant(a, primitive);
        Some(match (primitive, constant, inner) {
            (Add | Or | Xor | ShiftLeft | ShiftRight | ShiftRightSigned | Either | Differ | XorDouble, 0, _) => a,
            (And, ONES, _) | (Both | Mul, 1, _) | (AndDouble, u64::MAX, _) => a,
            (And | Mul | MulHigh | MulHighSigned, 0, _) | (MulHigh, 1, _) => ZERO,
            (Or, ONES, _) => self.word(!0),
            (Both | Less, 0, _) => self.flag(false),
            (Either, 1, _) => self.flag(true),
            (Sub, ..) => self.with_word(Add, a, word.wrapping_neg()),
            (Mul, ..) if word.is_power_of_two() => self.with_word(ShiftLeft, a, word.ilog2()),
            (MulHigh, ..) if word.is_power_of_two() => self.with_word(ShiftRight, a, 32 - word.ilog2()),
            (ShiftLeft | ShiftRight | ShiftRightSigned, 32.., _) => self.with_word(primitive, a, word & 31),
            (ShiftLeft | ShiftRight, _, Some((_, first))) if first + word > 31 => ZERO,
            (ShiftLeft | ShiftRight, _, Some((x, first))) => self.with_word(primitive, x, first + word),
            (And, _, Some((x, first))) => self.with_word(And, x, first & word),
            (Xor, _, Some((x, first))) => self.with_word(Xor, x, first ^ word),
            (Differ, _, Some((x, _))) => x,
            (And, ..) => {
                // The mask may keep all that a shift has left.
                let left = self.applies_constant(a, ShiftLeft).map(|(_, count)| u32::MAX << count);
                let right = self.applies_constant(a, ShiftRight).map(|(_, count)| u32::MAX >> count);
                left.or(right).filter(|kept| kept & !word == 0).map(|_| a)?
            }
            (Equal, 0, _) => {
                let flag = self.flag_in(a)?;
                let set = self.flag(true);
                self.binary(Differ, flag, set)
            }
            _ => return None,
        })
    }

    fn by_form(&mut self, primitive: Primitive, [a, b, c]: [Id; 3]) -> Option<Id> {
        Some(match primitive {
            And | Or | Both | Either if a == b => a,
            Xor | Sub if a == b => ZERO,
            Equal | Less | LessSigned if a == b => self.flag(primitive == Equal),
            ShiftLeft | ShiftRight | ShiftRightSigned if a == ZERO => ZERO,
            Select | SelectDouble => match (self.constant(a), self.inverted(a)) {
                (Some(is_set), _) => [c, b][is_set as usize],
                (_, Some(flag)) => self.apply(primitive, [flag, c, b]),
                _ => (b == c).then_some(b)?,
            },
            Low => self.applies(a, Join)?[0],
            High => self.applies(a, Join)?[1],
            Join => {
                let double = self.applies(a, Low)?[0];
                (self.applies(b, High)?[0] == double).then_some(double)?
            }
            // Few hosts can count bits in vectors.
            CountOnes if !self[a].is_uniform => self.count_ones(a),
            LeadingZeros if !self[a].is_uniform => {
                let mut smeared = a;
                for distance in [1, 2, 4, 8, 16] {
                    let shifted = self.with_word(ShiftRight, smeared, distance);
                    smeared = self.binary(Or, smeared, shifted);
                }
                let above = self.with_word(Xor, smeared, !0);
                self.count_ones(above)
            }
            _ => return None,
        })
    }

    /// Adds neighbouring bits, pairs and nibbles, and then the four bytes.
    fn count_ones(&mut self, mut sums: Id) -> Id {
        for (distance, mask) in [(1, 0x5555_5555), (2, 0x3333_3333), (4, 0x0f0f_0f0f)] {
            let shifted = self.with_word(ShiftRight, sums, distance);
            let upper = self.with_word(And, shifted, mask);
            let lower = self.with_word(And, sums, mask);
            sums = self.binary(Add, upper, lower);
        }
        let total = self.with_word(Mul, sums, 0x0101_0101);
        self.with_word(ShiftRight, total, 24)
    }
}
