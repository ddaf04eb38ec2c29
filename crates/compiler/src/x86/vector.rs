//! Instructions for one strip of a node. A double takes two registers. With AVX2, a flag is a vector of all ones or
//! zeros.

use iced_x86::Code::{self, *};
use wavetrap_semantics::value::Primitive::{self, *};
use wavetrap_semantics::value::{FloatOp, FloatTest, Width};

use super::Selector;
use super::codes::{self, Forms, Level};
use super::listing::{Address, Class, Home, LANE, MASK_BYTE, Operand, View, Virtual, byte};
use crate::graph::{Id, Kind, Op, Table};

/// The quarters of a vector, with the middle two swapped.
const INTERLEAVED: u8 = 0b11_01_10_00;
const EVEN_WORDS: u8 = 0b10_00_10_00;
const ODD_WORDS: u8 = 0b11_01_11_01;

impl Selector<'_> {
    /// The register of a word or a flag, whose instructions are added if this is its first use in the loop.
    pub(super) fn vector(&mut self, id: Id) -> Virtual {
        self.vectors(id)[0]
    }

    fn vectors(&mut self, root: Id) -> [Virtual; 2] {
        let graph = self.graph;
        if let Some(&known) = self.vectors.get(&root) {
            return known;
        }
        // Loads wait until they are needed, and a flag's one or zero may never be.
        let is_wanted = |id: Id| !graph[id].is_uniform && !self.vectors.contains_key(&id);
        let is_due = |&id: &Id| id != root && matches!(graph[id].op, Op::Apply(_)) && graph.flag_in(id).is_none();
        for id in graph.slice(root, is_wanted).into_iter().filter(is_due).chain([root]) {
            let registers = self.vector_node(id);
            self.vectors.insert(id, registers);
        }
        self.vectors[&root]
    }

    /// A register as the segment found it.
    pub(super) fn row(&mut self, chunk: u16) -> Virtual {
        let home = Home::Memory(self.table(Table::Row(chunk)).indexed(LANE, 4));
        *self.rows.entry(chunk).or_insert_with(|| self.listing.value(Class::Vector, Some(home)))
    }

    pub(super) fn at_home(&mut self, address: Address) -> Virtual {
        self.listing.value(Class::Vector, Some(Home::Memory(address)))
    }

    fn constant_lanes(&mut self, word: impl Fn(u32) -> u32) -> Virtual {
        let words: Vec<_> = (0..self.level.lanes() as u32).map(word).collect();
        let address = self.constants.words(&words);
        self.at_home(address)
    }

    pub(super) fn splat(&mut self, word: u32) -> Virtual {
        self.splat_words(&[word], Width::Single)
    }

    /// Only AVX-512 can broadcast an operand.
    fn splat_words(&mut self, words: &[u32], width: Width) -> Virtual {
        if self.level == Level::Avx2 {
            return self.constant_lanes(|lane| words[lane as usize % words.len()]);
        }
        let home = Home::Broadcast(self.constants.words(words), width);
        self.listing.value(Class::Vector, Some(home))
    }

    fn flag_class(&self) -> Class {
        self.level.pick([Class::Vector, Class::Mask])
    }

    pub(super) fn op(&mut self, forms: Forms, operands: &[Operand]) -> Virtual {
        self.listing.compute(Class::Vector, View::Usual, self.level.pick(forms), operands)
    }

    /// For an instruction that only one level needs.
    fn only(&mut self, class: Class, code: Code, operands: &[Operand]) -> Virtual {
        self.listing.compute(class, View::Usual, code, operands)
    }

    /// Its last register may be read from memory.
    fn folding(&mut self, class: Class, forms: Forms, operands: &[Operand]) -> Virtual {
        let result = self.only(class, self.level.pick(forms), operands);
        self.listing.may_fold();
        result
    }

    /// The strip's bits of the mask at `address`.
    pub(super) fn bits_at(&mut self, address: Address) -> Virtual {
        if self.level == Level::Avx512 {
            return self.listing.value(Class::Mask, Some(Home::Memory(address)));
        }
        let bits = self.constant_lanes(|lane| 1 << lane);
        let mask = self.only(Class::Vector, VEX_Vpbroadcastb_ymm_xmmm8, &[address.into()]);
        let own = self.only(Class::Vector, VEX_Vpand_ymm_ymm_ymmm256, &[mask.into(), bits.into()]);
        self.only(Class::Vector, VEX_Vpcmpeqd_ymm_ymm_ymmm256, &[own.into(), bits.into()])
    }

    fn vector_node(&mut self, id: Id) -> [Virtual; 2] {
        let node = self.graph[id];
        let register = match (node.op, node.kind) {
            (Op::Constant(_, bits), Kind::Double) => {
                self.splat_words(&[bits as u32, (bits >> 32) as u32], Width::Double)
            }
            (Op::Constant(_, bits), Kind::Word) => self.splat(bits as u32),
            (Op::Constant(_, is_set), Kind::Flag) if self.level == Level::Avx2 => {
                self.splat(is_set.wrapping_neg() as u32)
            }
            (Op::Constant(_, is_set), Kind::Flag) => {
                let address = self.constants.words(&[is_set.wrapping_neg() as u32]);
                self.bits_at(address)
            }
            (_, Kind::Flag) if node.is_uniform && self.level == Level::Avx512 => {
                let address = self.stored_scalars([id; 2], 1);
                self.bits_at(address)
            }
            _ if node.is_uniform => {
                let address = self.stored_scalars([id; 2], 1);
                self.listing.value(Class::Vector, Some(Home::Broadcast(address, Width::Single)))
            }
            (Op::Lanes(Table::Row(chunk)), _) => self.row(chunk),
            (Op::Lanes(table), _) => {
                let address = self.table(table).indexed(LANE, 4);
                self.at_home(address)
            }
            (Op::Bit, _) => {
                let mask = self.stored_scalars([node.sources[0], node.sources[1]], self.lanes() / 32);
                self.bits_at(mask.indexed(MASK_BYTE, 1))
            }
            (Op::Load { index, word }, _) => self.load(index.into(), word.into()),
            (Op::Apply(primitive), Kind::Double) => return self.double(primitive, node.sources),
            (Op::Apply(primitive), Kind::Flag) => self.flag(primitive, node.sources),
            (Op::Apply(primitive), Kind::Word) => self.word(primitive, node.sources),
            _ => unreachable!("the others are always uniform"),
        };
        [register; 2]
    }

    fn word(&mut self, primitive: Primitive, [a, b, c]: [Id; 3]) -> Virtual {
        if let Some((forms, count)) = codes::shift_by_constant(primitive).zip(self.graph.constant(b)) {
            let a = self.vector(a);
            return self.op(forms, &[a.into(), byte(count as u8)]);
        }
        if primitive == Add
            && let Some((flag, other)) = self.graph.flag_in(b).zip(Some(a)).or(self.graph.flag_in(a).zip(Some(b)))
        {
            return self.add_flag(other, flag);
        }
        let [first, upper] = self.vectors(a);
        if let Some(forms) = codes::of_words(primitive) {
            let mut second = self.vector(b);
            if codes::shift_by_constant(primitive).is_some() {
                let low_bits = self.splat(31);
                second = self.bitwise(And, second, low_bits);
            }
            return self.folding(Class::Vector, forms, &[first.into(), second.into()]);
        }
        match primitive {
            MulHigh | MulHighSigned => {
                let forms = if primitive == MulHigh { codes::WIDE_PRODUCT } else { codes::WIDE_SIGNED_PRODUCT };
                let second = self.vector(b);
                let evens = self.op(forms, &[first.into(), second.into()]);
                let mut odd_words = |id: Id, words: Virtual| match self.graph[id].is_uniform {
                    true => words.into(),
                    false => self.op(codes::SHUFFLE, &[words.into(), byte(0b11_11_01_01)]).into(),
                };
                let operands = [odd_words(a, first), odd_words(b, second)];
                let odds = self.op(forms, &operands);
                let highs = self.op(codes::SHUFFLE_TWO, &[evens.into(), odds.into(), byte(ODD_WORDS)]);
                self.op(codes::SHUFFLE, &[highs.into(), byte(INTERLEAVED)])
            }
            Select => {
                let [if_set, if_clear] = [b, c].map(|id| self.vector(id));
                self.blend(Width::Single, first, if_set, if_clear)
            }
            Float(op, width) => {
                let [b, c] = [b, c].map(|id| self.vector(id));
                self.float(op, width, [first, b, c])
            }
            FromSigned(_) => self.op(codes::SINGLE_FROM_SIGNED, &[first.into()]),
            ToSigned(Width::Single) => self.op(codes::SIGNED_FROM_SINGLE, &[first.into()]),
            ToSigned(Width::Double) | SingleFromDouble => {
                let forms =
                    if primitive == SingleFromDouble { codes::SINGLE_FROM_DOUBLE } else { codes::SIGNED_FROM_DOUBLE };
                let [lower, upper] =
                    [first, upper].map(|doubles| self.halved(self.level.pick(forms), &[doubles.into()]));
                self.op(codes::JOIN_HALVES, &[lower.into(), upper.half().into(), byte(1)])
            }
            SingleFromHalf => {
                let halves = self.narrowed(first);
                self.op(codes::SINGLE_FROM_HALF, &[halves.half().into()])
            }
            HalfFromSingle => {
                let halves = self.halved(self.level.pick(codes::HALF_FROM_SINGLE), &[first.into(), byte(0)]);
                self.op(codes::WIDEN_SHORTS, &[halves.half().into()])
            }
            Low | High => self.every_other_word([first, upper], primitive == High),
            _ => unreachable!("{primitive:?} gives no word in lanes"),
        }
    }

    fn bitwise(&mut self, primitive: Primitive, a: Virtual, b: Virtual) -> Virtual {
        let forms = codes::of_words(primitive).unwrap_or([INVALID; 2]);
        self.folding(Class::Vector, forms, &[a.into(), b.into()])
    }

    /// An instruction whose result fills half a vector.
    fn halved(&mut self, code: Code, operands: &[Operand]) -> Virtual {
        self.listing.compute(Class::Vector, View::HalfVector, code, operands)
    }

    /// The low halves of the words, side by side.
    fn narrowed(&mut self, words: Virtual) -> Virtual {
        if self.level == Level::Avx512 {
            return self.halved(EVEX_Vpmovdw_ymmm256_k1z_zmm, &[words.into()]);
        }
        let low_half = self.splat(0xffff);
        let halves = self.bitwise(And, words, low_half);
        let packed = self.only(Class::Vector, VEX_Vpackusdw_ymm_ymm_ymmm256, &[halves.into(), halves.into()]);
        self.interleave_quarters(packed)
    }

    /// AVX2 shuffles within 128 bits, which leaves the middle quarters in each other's place.
    fn interleave_quarters(&mut self, words: Virtual) -> Virtual {
        self.only(Class::Vector, VEX_Vpermq_ymm_ymmm256_imm8, &[words.into(), byte(INTERLEAVED)])
    }

    /// With AVX-512: for each lane, the word that `index` names among those of both vectors.
    fn pick_from_both(&mut self, [a, b]: [Virtual; 2], index: impl Fn(u32) -> u32) -> Virtual {
        let indices = self.constant_lanes(index);
        self.listing.update(EVEX_Vpermi2d_zmm_k1z_zmm_zmmm512b32, indices, &[a.into(), b.into()])
    }

    pub(super) fn every_other_word(&mut self, doubles: [Virtual; 2], is_high: bool) -> Virtual {
        if self.level == Level::Avx512 {
            return self.pick_from_both(doubles, |lane| 2 * lane + u32::from(is_high));
        }
        let operands = [doubles[0].into(), doubles[1].into(), byte(if is_high { ODD_WORDS } else { EVEN_WORDS })];
        let words = self.op(codes::SHUFFLE_TWO, &operands);
        self.interleave_quarters(words)
    }

    /// The words of both in turn.
    pub(super) fn zipped(&mut self, evens: Virtual, odds: Virtual) -> [Virtual; 2] {
        if self.level == Level::Avx512 {
            return [0, 8].map(|first| self.pick_from_both([evens, odds], |word| first + word / 2 + 16 * (word % 2)));
        }
        let operands = [evens, odds].map(|words| self.interleave_quarters(words).into());
        [VEX_Vpunpckldq_ymm_ymm_ymmm256, VEX_Vpunpckhdq_ymm_ymm_ymmm256]
            .map(|code| self.only(Class::Vector, code, &operands))
    }

    /// A carry goes into a sum.
    fn add_flag(&mut self, sum: Id, flag: Id) -> Virtual {
        let [sum, flag] = [sum, flag].map(|id| self.vector(id));
        if self.level == Level::Avx2 {
            return self.bitwise(Sub, sum, flag);
        }
        let one = self.splat(1);
        let result = self.listing.update(EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32, sum, &[sum.into(), one.into()]);
        self.listing.may_fold();
        self.listing.under_mask(flag);
        result
    }

    fn blend(&mut self, width: Width, flag: Virtual, if_set: Virtual, if_clear: Virtual) -> Virtual {
        if self.level == Level::Avx2 {
            return self.only(
                Class::Vector,
                VEX_Vblendvps_ymm_ymm_ymmm256_ymm,
                &[if_clear.into(), if_set.into(), flag.into()],
            );
        }
        let code = match width {
            Width::Single => EVEX_Vpblendmd_zmm_k1z_zmm_zmmm512b32,
            Width::Double => EVEX_Vpblendmq_zmm_k1z_zmm_zmmm512b64,
        };
        let result = self.folding(Class::Vector, [code; 2], &[if_clear.into(), if_set.into()]);
        self.listing.under_mask(flag);
        result
    }

    /// The sources keep their order, by which the host chooses among NaNs.
    fn float(&mut self, op: FloatOp, width: Width, [a, b, c]: [Virtual; 3]) -> Virtual {
        const NO_EXCEPTION: u8 = 8;
        let forms = codes::of_floats(op, width);
        let rounding = match op {
            FloatOp::Fma => {
                let result = self.listing.update(self.level.pick(forms), c, &[a.into(), b.into()]);
                self.listing.may_fold();
                return result;
            }
            FloatOp::Sqrt => return self.op(forms, &[a.into()]),
            FloatOp::RoundEven => 0,
            FloatOp::Floor => 1,
            FloatOp::Ceil => 2,
            FloatOp::Trunc => 3,
            _ => return self.folding(Class::Vector, forms, &[a.into(), b.into()]),
        };
        self.op(forms, &[a.into(), byte(NO_EXCEPTION | rounding)])
    }

    fn double(&mut self, primitive: Primitive, sources: [Id; 3]) -> [Virtual; 2] {
        if primitive == Join
            && let Some(loaded) = self.loaded_doubles(sources)
        {
            return loaded;
        }
        let [a, b, c] = sources.map(|id| self.vectors(id));
        match primitive {
            Float(op, width) => [0, 1].map(|half| self.float(op, width, [a[half], b[half], c[half]])),
            AndDouble | XorDouble => {
                let forms = if primitive == AndDouble { codes::AND_DOUBLE } else { codes::XOR_DOUBLE };
                [0, 1].map(|half| self.folding(Class::Vector, forms, &[a[half].into(), b[half].into()]))
            }
            FromSigned(_) | DoubleFromSingle => {
                let forms =
                    if primitive == DoubleFromSingle { codes::DOUBLE_FROM_SINGLE } else { codes::DOUBLE_FROM_SIGNED };
                self.widened(forms, a[0])
            }
            SelectDouble => {
                let flags = match self.level {
                    Level::Avx2 => self.widened([VEX_Vpmovsxdq_ymm_xmmm128; 2], a[0]),
                    Level::Avx512 => [a[0], self.only(Class::Mask, VEX_Kshiftrw_kr_kr_imm8, &[a[0].into(), byte(8)])],
                };
                [0, 1].map(|half| self.blend(Width::Double, flags[half], b[half], c[half]))
            }
            Join => self.zipped(a[0], b[0]),
            _ => unreachable!("{primitive:?} gives no double"),
        }
    }

    /// Applies an instruction that makes words twice as wide to both halves of a vector.
    fn widened(&mut self, forms: Forms, words: Virtual) -> [Virtual; 2] {
        let upper = self.halved(self.level.pick(codes::UPPER_HALF), &[words.into(), byte(1)]);
        [words, upper].map(|half| self.op(forms, &[half.half().into()]))
    }

    fn flag(&mut self, primitive: Primitive, [a, b, _]: [Id; 3]) -> Virtual {
        let class = self.flag_class();
        let [a, b] = [a, b].map(|id| self.vectors(id));
        let mut operands = [a[0], b[0]];
        let (forms, predicate) = match (primitive, self.level) {
            (Both | Either | Differ, _) => {
                let code = self.level.pick(codes::of_words(primitive).unwrap_or([INVALID; 2]));
                return self.only(class, code, &operands.map(Operand::from));
            }
            (Test(test, width), _) => return self.compare_floats(test, width, a, b),
            (Equal, _) => ([VEX_Vpcmpeqd_ymm_ymm_ymmm256, EVEX_Vpcmpeqd_kr_k1_zmm_zmmm512b32], None),
            (Less, Level::Avx512) => ([EVEX_Vpcmpud_kr_k1_zmm_zmmm512b32_imm8; 2], Some(byte(1))),
            (_, Level::Avx512) => ([EVEX_Vpcmpd_kr_k1_zmm_zmmm512b32_imm8; 2], Some(byte(1))),
            (_, Level::Avx2) => {
                // It has only the signed comparison, and only for greater.
                operands.reverse();
                if primitive == Less {
                    let sign = self.splat(1 << 31);
                    operands = operands.map(|words| self.bitwise(Xor, words, sign));
                }
                ([VEX_Vpcmpgtd_ymm_ymm_ymmm256; 2], None)
            }
        };
        let operands: Vec<_> = operands.map(Operand::from).into_iter().chain(predicate).collect();
        self.folding(class, forms, &operands)
    }

    fn compare_floats(&mut self, test: FloatTest, width: Width, a: [Virtual; 2], b: [Virtual; 2]) -> Virtual {
        let predicate = match test {
            FloatTest::Equal => 0,
            FloatTest::Less => 1,
            FloatTest::LessOrEqual => 2,
            FloatTest::Unordered => 3,
        };
        let mut compare = |half: usize| {
            self.folding(
                self.flag_class(),
                codes::compare_floats(width),
                &[a[half].into(), b[half].into(), byte(predicate)],
            )
        };
        if width == Width::Single {
            return compare(0);
        }
        let [lower, upper] = [0, 1].map(compare);
        match self.level {
            Level::Avx2 => self.every_other_word([lower, upper], false),
            Level::Avx512 => self.only(Class::Mask, VEX_Kunpckbw_kr_kr_kr, &[upper.into(), lower.into()]),
        }
    }
}
