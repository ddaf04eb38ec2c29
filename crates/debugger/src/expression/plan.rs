//! A condition with its names, types and places worked out for one address, to be tested in all lanes at once.
//!
//! It is a list of steps, each of which fills a row with one number for each lane. What is the same in all lanes is
//! computed once, and what has not changed since the last test is kept. A plan reports no errors: where anything goes
//! wrong it gives up, and the lanes are tested one by one.

use rustc_hash::FxHashMap;
use wavetrap_isa::op::Register;
use wavetrap_machine::{Wave, lanes_of};

use super::operators::{Function, Operator};
use crate::inferior::{Coordinate, Seat, register_of};
use crate::space::{Addresses, Space};
use crate::symbols::Format;

type Lanes = [u64; 64];

/// The most bytes between the lanes of a load that is made in one piece.
const MOST_REACH: usize = 512;

/// What a plan reads from memory.
pub trait Loader {
    /// Takes what [`Space::resolve`] gives.
    fn read(&mut self, space: Space, address: u64, out: &mut [u8]) -> Option<()>;
}

/// The numbers are those of earlier rows.
pub enum Operation {
    /// With no lane, each lane's own.
    Register(Register, Option<usize>),
    Coordinate(Coordinate),
    Load {
        space: Space,
        address: usize,
        bytes: u8,
    },
    Function {
        function: Function,
        operand: usize,
        from: Format,
        to: Format,
    },
    /// With the formats of its operands.
    Operator(Operator, [usize; 2], [Format; 2]),
    /// A step of a DWARF expression.
    Location(fn(u64, u64) -> Option<u64>, [usize; 2]),
    UnaryLocation(fn(u64) -> u64, usize),
    /// The first arm runs in the lanes in which the row is not zero, and the second in the others.
    Choice(usize, Box<[Block; 2]>),
    /// For what could not be planned.
    GiveUp,
}

impl Operation {
    /// The rows that it reads, but for those of its arms.
    fn operands(&self) -> &[usize] {
        match self {
            Operation::Load { address: row, .. }
            | Operation::Function { operand: row, .. }
            | Operation::UnaryLocation(_, row)
            | Operation::Choice(row, _) => std::slice::from_ref(row),
            Operation::Operator(_, rows, _) | Operation::Location(_, rows) => rows,
            Operation::Register(..) | Operation::Coordinate(_) | Operation::GiveUp => &[],
        }
    }
}

pub struct Block {
    /// Each with the row that it fills.
    pub steps: Vec<(usize, Operation)>,
    pub result: usize,
}

impl Block {
    /// Drops the coordinates that nothing uses, such as the other two of `threadIdx.x`. Other steps may fail, so they stay.
    fn prune(&mut self, is_used: &mut [bool]) {
        is_used[self.result] = true;
        for (_, operation) in self.steps.iter_mut().rev() {
            operation.operands().iter().for_each(|&row| is_used[row] = true);
            if let Operation::Choice(_, arms) = operation {
                arms.iter_mut().for_each(|arm| arm.prune(is_used));
            }
        }
        self.steps.retain(|(row, operation)| is_used[*row] || !matches!(operation, Operation::Coordinate(_)));
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Spread {
    /// The first lane stands for all.
    First,
    /// All lanes hold the same.
    Same,
    Mixed,
}

#[derive(Clone)]
#[repr(C, align(32))]
pub struct Row {
    lanes: Lanes,
    spread: Spread,
    /// The number of the test in which it last changed.
    changed: u64,
    /// That of the test in which it was last computed, with the wave's number for a coordinate and else the live lanes.
    computed: Option<(u64, u64)>,
    reach: Option<Reach>,
}

/// Of some lanes of a row of addresses.
#[derive(Clone, Copy)]
struct Reach {
    lanes: u64,
    beyond_first: u64,
    /// They are the first lanes, and each has the word after that of the one before.
    has_words_in_order: bool,
}

impl Row {
    pub fn of(bits: u64) -> Row {
        Row { lanes: [bits; 64], spread: Spread::Same, changed: 0, computed: None, reach: None }
    }

    #[inline(always)]
    fn set(&mut self, bits: u64) {
        if self.common() != Some(bits) {
            self.lanes[0] = bits;
            self.spread = Spread::First;
        }
    }

    /// What all lanes hold, if that is known to be the same.
    #[inline(always)]
    fn common(&self) -> Option<u64> {
        (self.spread != Spread::Mixed).then_some(self.lanes[0])
    }

    #[inline(always)]
    fn fill(&mut self) {
        if self.spread == Spread::First {
            self.lanes = [self.lanes[0]; 64];
            self.spread = Spread::Same;
        }
    }

    /// Those of `live` in which it is not zero.
    #[inline(always)]
    fn true_lanes(&self, live: u64) -> u64 {
        match self.spread {
            Spread::First | Spread::Same if self.lanes[0] == 0 => 0,
            Spread::First | Spread::Same => live,
            Spread::Mixed
                if vectorised(
                    #[inline(always)]
                    || self.lanes.iter().fold(0, |all, bits| all | bits),
                ) == 0 =>
            {
                0
            }
            Spread::Mixed => live & (0..64).fold(0, |all, lane| all | u64::from(self.lanes[lane] != 0) << lane),
        }
    }
}

pub struct ConditionPlan {
    block: Block,
    rows: Vec<Row>,
    /// By the wave's place in its group, since they take divisions.
    coordinates: FxHashMap<(Coordinate, [u32; 3], u32), Lanes>,
    tests: u64,
    /// The last test's wave, lanes and result, if it needed only coordinates. Then that wave's next has the same.
    settled: Option<([u64; 2], u64)>,
}

impl ConditionPlan {
    pub fn new(mut block: Block, rows: Vec<Row>) -> ConditionPlan {
        block.prune(&mut vec![false; rows.len()]);
        ConditionPlan { block, rows, coordinates: FxHashMap::default(), tests: 0, settled: None }
    }

    /// Those of `lanes` in which the condition holds, unless it gives up.
    pub fn test(&mut self, wave: &Wave, seat: Seat, loader: &mut impl Loader, lanes: u64) -> Option<u64> {
        let ConditionPlan { block, rows, coordinates, tests, settled } = self;
        let asked = [seat.number, lanes];
        if let Some((_, holding)) = settled.filter(|(own, _)| *own == asked) {
            return Some(holding);
        }
        *tests += 1;
        let mut run = Run { wave, seat, loader, rows, coordinates, test: *tests, has_read_state: false };
        run.block(block, lanes)?;
        let holding = run.rows[block.result].true_lanes(lanes);
        *settled = (!run.has_read_state).then_some((asked, holding));
        Some(holding)
    }
}

struct Run<'a, L> {
    wave: &'a Wave,
    seat: Seat,
    loader: &'a mut L,
    rows: &'a mut [Row],
    coordinates: &'a mut FxHashMap<(Coordinate, [u32; 3], u32), Lanes>,
    test: u64,
    /// Registers or memory.
    has_read_state: bool,
}

/// Repeats `$body` with `$name` as each of these constants, so that each gets a loop of its own.
macro_rules! specialise {
    ($name:ident: $kind:ident in [$($case:ident $(($size:literal))?),*], $body:block) => {
        $(if $name == $kind::$case $(($size))? {
            #[allow(non_upper_case_globals)]
            const $name: $kind = $kind::$case $(($size))?;
            $body
        })*
    };
}

macro_rules! specialise_format {
    ($name:ident, $body:block) => {
        specialise!($name: Format in [Signed(4), Unsigned(4), Signed(8), Unsigned(8), Single, Double], $body)
    };
}

impl<L: Loader> Run<'_, L> {
    /// `live` is not empty. The other lanes of a row hold anything.
    fn block(&mut self, block: &Block, live: u64) -> Option<()> {
        for &(row, ref operation) in &block.steps {
            let reads_state = matches!(operation, Operation::Register(..) | Operation::Load { .. });
            self.has_read_state |= reads_state;
            let subject = if matches!(operation, Operation::Coordinate(_)) { self.seat.number } else { live };
            let is_current = |(test, own): (u64, u64)| {
                own == subject && operation.operands().iter().all(|&operand| self.rows[operand].changed <= test)
            };
            let may_keep = !reads_state && !matches!(operation, Operation::Choice(..));
            if may_keep && self.rows[row].computed.is_some_and(is_current) {
                continue;
            }
            let before = self.rows[row].common();
            self.rows[row].computed = None;
            self.step(row, operation, live)?;
            let row = &mut self.rows[row];
            row.computed = Some((self.test, subject));
            if before.is_none() || before != row.common() {
                row.changed = self.test;
                row.reach = None;
            }
        }
        Some(())
    }

    fn step(&mut self, row: usize, operation: &Operation, live: u64) -> Option<()> {
        let (earlier, [result, ..]) = self.rows.split_at_mut(row) else { return None };
        let lanes = self.seat.lanes;
        let mut rows = Rows { earlier, result, lanes, live };
        match *operation {
            Operation::Register(Register::Vector(register), None) => {
                widen(&mut result.lanes, self.wave.vector(register)?.iter().copied());
                result.spread = Spread::Mixed;
            }
            Operation::Register(register, lane) => {
                result.set(register_of(self.wave, register, lane.unwrap_or(0))?.into())
            }
            Operation::Coordinate(coordinate @ (Coordinate::Lane | Coordinate::WorkItem(_))) => {
                let all = || std::array::from_fn(|lane| self.seat.coordinate(coordinate, lane));
                let key = (coordinate, self.seat.group_size, self.seat.index);
                result.lanes = *self.coordinates.entry(key).or_insert_with(all);
                result.spread = Spread::Mixed;
            }
            Operation::Coordinate(coordinate) => result.set(self.seat.coordinate(coordinate, 0)),
            Operation::Load { space, address, bytes } => match bytes {
                4 => rows.load(self.loader, space, address, 4)?,
                8 => rows.load(self.loader, space, address, 8)?,
                _ => rows.load(self.loader, space, address, bytes.into())?,
            },
            Operation::Function { function, operand, from, to } => rows.function(function, operand, from, to)?,
            Operation::Operator(operator, operands, formats) => rows.operator(operator, operands, formats)?,
            Operation::Location(step, operands) => rows.map(operands, step)?,
            Operation::UnaryLocation(step, operand) => rows.map([operand; 2], |bits, _| Some(step(bits)))?,
            Operation::Choice(condition, ref arms) => self.choice(row, condition, arms, live)?,
            Operation::GiveUp => return None,
        }
        Some(())
    }

    fn choice(&mut self, row: usize, condition: usize, arms: &[Block; 2], live: u64) -> Option<()> {
        let chosen = self.rows[condition].true_lanes(live);
        for (arm, lanes) in arms.iter().zip([chosen, live & !chosen]).filter(|(_, lanes)| *lanes != 0) {
            self.block(arm, lanes)?;
            let [own, result] = self.rows.get_disjoint_mut([arm.result, row]).ok()?;
            if lanes == live && own.spread != Spread::Mixed {
                result.set(own.lanes[0]);
                continue;
            }
            own.fill();
            for lane in 0..64 {
                let taken = (lanes >> lane & 1).wrapping_neg();
                result.lanes[lane] = own.lanes[lane] & taken | result.lanes[lane] & !taken;
            }
            result.spread = Spread::Mixed;
        }
        Some(())
    }
}

/// The rows as one step sees them.
struct Rows<'a> {
    earlier: &'a mut [Row],
    result: &'a mut Row,
    lanes: usize,
    live: u64,
}

impl Rows<'_> {
    /// Fails if `compute` does in a live lane.
    #[inline(always)]
    fn map(&mut self, operands: [usize; 2], compute: impl Fn(u64, u64) -> Option<u64>) -> Option<()> {
        let [a, b] = operands;
        if self.earlier[a].spread != Spread::Mixed && self.earlier[b].spread != Spread::Mixed {
            self.result.set(compute(self.earlier[a].lanes[0], self.earlier[b].lanes[0])?);
            return Some(());
        }
        self.earlier[a].fill();
        self.earlier[b].fill();
        self.result.spread = Spread::Mixed;
        let operands = [&self.earlier[a].lanes, &self.earlier[b].lanes];
        let failed = vectorised(
            #[inline(always)]
            || each_lane(&mut self.result.lanes, operands, self.lanes, compute),
        );
        (failed & self.live == 0).then_some(())
    }

    fn function(&mut self, function: Function, operand: usize, from: Format, to: Format) -> Option<()> {
        #[inline(always)]
        fn apply(function: Function, from: Format, to: Format, bits: u64) -> Option<u64> {
            Some(to.write(function.apply(from.read(bits.into()))?) as u64)
        }
        let operands = [operand; 2];
        specialise_format!(from, {
            if function == Function::Convert {
                specialise_format!(to, {
                    return self.map(operands, |bits, _| apply(Function::Convert, from, to, bits));
                });
            }
            specialise!(function: Function in [Negate, Abs], {
                return self.map(operands, |bits, _| apply(function, from, from, bits));
            });
            specialise!(function: Function in [IsTrue, IsFalse, IsNan, IsInfinite, IsFinite], {
                return self.map(operands, |bits, _| apply(function, from, Format::Signed(4), bits));
            });
        });
        self.map(operands, |bits, _| apply(function, from, to, bits))
    }

    fn operator(&mut self, operator: Operator, operands: [usize; 2], [left, right]: [Format; 2]) -> Option<()> {
        #[inline(always)]
        fn apply(operator: Operator, left: Format, right: Format, a: u64, b: u64) -> Option<u64> {
            if let (Operator::Divide | Operator::Remainder, Format::Signed(4) | Format::Unsigned(4)) = (operator, left)
            {
                let both = divide_words(a, b, left == Format::Signed(4))?;
                return Some(both[usize::from(operator == Operator::Remainder)].into());
            }
            let right = if operator.is_shift() { right } else { left };
            let to = if operator.is_comparison() { Format::Signed(4) } else { left };
            Some(to.write(operator.apply(left.read(a.into()), right.read(b.into()))?) as u64)
        }
        specialise_format!(left, {
            specialise!(operator: Operator in [
                Equal, Unequal, Less, Greater, AtMost, AtLeast,
                Add, Subtract, Multiply, Divide, Remainder, And, Or, Xor, ShiftLeft, ShiftRight
            ], {
                return self.map(operands, |a, b| apply(operator, left, right, a, b));
            });
        });
        self.map(operands, |a, b| apply(operator, left, right, a, b))
    }

    #[inline(always)]
    fn load(&mut self, loader: &mut impl Loader, space: Space, address: usize, bytes: usize) -> Option<()> {
        let addresses = &mut self.earlier[address];
        if addresses.spread != Spread::Mixed && !space.differs_by_lane(addresses.lanes[0]) {
            self.result.set(load(loader, space, addresses.lanes[0], bytes, 0, self.lanes)?);
            return Some(());
        }
        addresses.fill();
        self.result.spread = Spread::Mixed;
        // Neighbouring lanes mostly read neighbouring bytes, which one read can bring.
        let first = addresses.lanes[self.live.trailing_zeros() as usize];
        let distance = |lane: usize| addresses.lanes[lane].wrapping_sub(first);
        let reach = addresses.reach.filter(|reach| reach.lanes == self.live).unwrap_or_else(|| Reach {
            lanes: self.live,
            beyond_first: lanes_of(self.live).map(distance).max().unwrap_or(0),
            has_words_in_order: lanes_of(self.live).all(|lane| distance(lane) == 4 * lane as u64),
        });
        addresses.reach = Some(reach);
        if reach.beyond_first < MOST_REACH as u64 && !space.differs_by_lane(first) {
            let mut all = [0; MOST_REACH + 8];
            let (space, start) = space.resolve(first, 0, 0);
            if loader.read(space, start, &mut all[..reach.beyond_first as usize + bytes]).is_some() {
                if reach.has_words_in_order && bytes == 4 {
                    widen(&mut self.result.lanes, all.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)));
                    return Some(());
                }
                for (bits, address) in self.result.lanes.iter_mut().zip(&addresses.lanes).take(self.lanes) {
                    let mut word = [0; 8];
                    word[..bytes].copy_from_slice(&all[address.wrapping_sub(first) as usize % MOST_REACH..][..bytes]);
                    *bits = u64::from_le_bytes(word);
                }
                return Some(());
            }
        }
        for lane in lanes_of(self.live) {
            self.result.lanes[lane] = load(loader, space, addresses.lanes[lane], bytes, lane, self.lanes)?;
        }
        Some(())
    }
}

/// Gives the lanes that failed.
#[inline(always)]
fn each_lane(result: &mut Lanes, [a, b]: [&Lanes; 2], lanes: usize, compute: impl Fn(u64, u64) -> Option<u64>) -> u64 {
    let mut failed = 0;
    for lane in 0..lanes.min(64) {
        let bits = compute(a[lane], b[lane]);
        failed |= u64::from(bits.is_none()) << lane;
        result[lane] = bits.unwrap_or(0);
    }
    failed
}

/// Runs a loop over lanes with the widest instructions that pay.
#[inline(always)]
fn vectorised<T>(lanes: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<T>(lanes: impl FnOnce() -> T) -> T {
            lanes()
        }
        // SAFETY: the host has AVX2.
        return unsafe { with_avx2(lanes) };
    }
    lanes()
}

#[inline(always)]
fn widen(result: &mut Lanes, words: impl Iterator<Item = u32>) {
    vectorised(
        #[inline(always)]
        || result.iter_mut().zip(words).for_each(|(bits, word)| *bits = word.into()),
    );
}

/// The quotient of two words and its remainder. No host divides vectors of integers, and a double is exact for these.
#[inline(always)]
fn divide_words(a: u64, b: u64, is_signed: bool) -> Option<[u32; 2]> {
    /// Its sum with a small integer has that in its low bits.
    const SHIFT: f64 = (3u64 << 51) as f64;
    let [a, b] = [a as u32, b as u32];
    let value = |word: u32| if is_signed { f64::from(word as i32) } else { f64::from(word) };
    let quotient = ((value(a) / value(b)).trunc() + SHIFT).to_bits() as u32;
    (b != 0).then_some([quotient, a.wrapping_sub(quotient.wrapping_mul(b))])
}

#[inline(always)]
fn load(loader: &mut impl Loader, space: Space, address: u64, bytes: usize, lane: usize, lanes: usize) -> Option<u64> {
    let mut word = [0; 8];
    if !space.differs_by_lane(address) || address % 4 + bytes as u64 <= 4 {
        // One run, whose length the compiler knows.
        let (space, address) = space.resolve(address, lane, lanes);
        loader.read(space, address, &mut word[..bytes])?;
        return Some(u64::from_le_bytes(word));
    }
    let mut rest = &mut word[..bytes];
    for (space, address, length) in space.runs(address, bytes as u64, lane, lanes) {
        loader.read(space, address, rest.split_off_mut(..length as usize)?)?;
    }
    Some(u64::from_le_bytes(word))
}
