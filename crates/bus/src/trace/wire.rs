//! Reading a signal's value at a point of the trace.
//!
//! A wire is slices of the file's signals put side by side, which covers bit-blasted vectors and ports that are packed
//! into one vector. A [`Sampler`] remembers for how long its value holds, so a quiet signal costs two comparisons a cycle.

use std::cell::Cell;
use std::collections::HashMap;

use wellen::{BitVecRef, Signal, SignalRef, SignalValueRef};

/// An index into the trace's table of times.
pub(super) type Step = u32;
pub(super) type Signals = HashMap<SignalRef, Signal>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Slice {
    pub signal: SignalRef,
    pub lsb: u32,
    pub width: u32,
}

#[derive(Clone, Debug)]
pub(super) struct Wire {
    pub name: String,
    /// The least significant first.
    pub slices: Vec<Slice>,
}

impl Wire {
    pub fn width(&self) -> u32 {
        self.slices.iter().fold(0, |width, slice| width.saturating_add(slice.width))
    }

    /// The `width` bits from `lsb` on, which must be there.
    pub fn part(&self, lsb: u32, width: u32) -> Wire {
        let mut start = 0;
        let slices = self.slices.iter().filter_map(|slice| {
            let from = lsb.max(start);
            let to = (lsb + width).min(start + slice.width);
            let part = (from < to).then(|| Slice { lsb: slice.lsb + from - start, width: to - from, ..*slice });
            start += slice.width;
            part
        });
        let range = if width == 1 { lsb.to_string() } else { format!("{}:{lsb}", lsb + width - 1) };
        Wire { name: format!("{}[{range}]", self.name), slices: slices.collect() }
    }
}

struct Cursor<'a> {
    slice: Slice,
    signal: &'a Signal,
    /// The number of changes up to the step last asked for.
    passed: Cell<usize>,
}

impl<'a> Cursor<'a> {
    /// Moves to `step`, and gives the steps `from..until` over which the value holds.
    fn seek(&self, step: Step) -> (Step, Step) {
        let changes = self.signal.time_indices();
        let is_right = |passed: usize| {
            (passed == 0 || changes.get(passed - 1).is_some_and(|&at| at <= step))
                && changes.get(passed).is_none_or(|&at| at > step)
        };
        let near = self.passed.get();
        let passed = (near..near + 4).find(|&passed| is_right(passed));
        let passed = passed.unwrap_or_else(|| changes.partition_point(|&at| at <= step));
        self.passed.set(passed);
        (passed.checked_sub(1).map_or(0, |last| changes[last]), changes.get(passed).copied().unwrap_or(Step::MAX))
    }

    fn raw(&self) -> Option<SignalValueRef<'a>> {
        Some(self.signal.data().get_value_at(self.passed.get().checked_sub(1)?))
    }

    fn bit(&self, value: &BitVecRef<'_>, index: u32) -> u8 {
        let index = self.slice.lsb + index;
        match if index < value.width() { value.get_bit(index).as_ascii() } else { 'x' } {
            '0' | 'l' => b'0',
            '1' | 'h' => b'1',
            'z' => b'z',
            _ => b'x',
        }
    }

    /// The low 128 bits, if they are all 0 or 1.
    fn number(&self) -> Option<u128> {
        let Slice { lsb, width, .. } = self.slice;
        match self.raw()? {
            SignalValueRef::BitVec(value) => match value.be_bytes() {
                Some(bytes) if bytes.len() <= 16 && lsb < 128 => {
                    Some(bytes.iter().fold(0, |all, &byte| all << 8 | u128::from(byte)) >> lsb & low_bits(width.into()))
                }
                _ => (0..width.min(128)).try_fold(0, |all, index| match self.bit(&value, index) {
                    bit @ (b'0' | b'1') => Some(all | u128::from(bit - b'0') << index),
                    _ => None,
                }),
            },
            SignalValueRef::String(text) => enumerator(text),
            _ => None,
        }
    }
}

/// Amaranth writes an enumeration as `INCR/1`, and VHDL simulators write its bare name.
fn enumerator(text: &str) -> Option<u128> {
    text.rsplit('/').next()?.parse().ok().or_else(|| {
        let name = text.to_ascii_lowercase();
        let names = [("exokay", 1), ("okay", 0), ("slverr", 2), ("decerr", 3), ("fixed", 0), ("incr", 1), ("wrap", 2)];
        names
            .into_iter()
            .chain([("false", 0), ("true", 1)])
            .find(|(word, _)| name.contains(word))
            .map(|(_, value)| value)
    })
}

pub(super) fn low_bits(count: u64) -> u128 {
    if count >= 128 { u128::MAX } else { (1 << count) - 1 }
}

pub(super) struct Sampler<'a> {
    pub name: &'a str,
    pub width: u32,
    cursors: Vec<Cursor<'a>>,
    /// `value` holds over the steps `from..until`.
    span: Cell<(Step, Step)>,
    value: Cell<Option<u128>>,
}

impl<'a> Sampler<'a> {
    pub fn new(wire: &'a Wire, signals: &'a Signals) -> Sampler<'a> {
        let cursor = |&slice: &Slice| Cursor { slice, signal: &signals[&slice.signal], passed: Cell::new(0) };
        let cursors = wire.slices.iter().map(cursor).collect();
        Sampler { name: &wire.name, width: wire.width(), cursors, span: Cell::new((0, 0)), value: Cell::new(None) }
    }

    /// The low 128 bits after the changes of `step`, or `None` if one of them is X or Z.
    #[inline]
    pub fn value(&self, step: Step) -> Option<u128> {
        let (from, until) = self.span.get();
        if step < from || step >= until {
            self.load(step);
        }
        self.value.get()
    }

    fn load(&self, step: Step) {
        self.span.set(self.seek(step));
        let mut shift = 0;
        self.value.set(self.cursors.iter().try_fold(0, |all, cursor| {
            let part = if shift < 128 { cursor.number()? << shift } else { 0 };
            shift += cursor.slice.width;
            Some(all | part)
        }));
    }

    fn seek(&self, step: Step) -> (Step, Step) {
        let spans = self.cursors.iter().map(|cursor| cursor.seek(step));
        spans.fold((0, Step::MAX), |(from, until), span| (from.max(span.0), until.min(span.1)))
    }

    /// Whether the file records a change after `earlier`, up to `later`. The value may still be the same.
    pub fn is_touched(&self, earlier: Step, later: Step) -> bool {
        let (from, until) = self.span.get();
        (earlier < from || later >= until) && self.seek(later).0 > earlier
    }

    /// Every bit as `0`, `1`, `x` or `z`, the least significant first.
    pub fn bits(&self, step: Step) -> Vec<u8> {
        self.seek(step);
        let mut bits = Vec::with_capacity(self.width as usize);
        for cursor in &self.cursors {
            let indices = 0..cursor.slice.width;
            match (cursor.raw(), cursor.number()) {
                (Some(SignalValueRef::BitVec(value)), _) => bits.extend(indices.map(|index| cursor.bit(&value, index))),
                (_, Some(number)) => bits.extend(indices.map(|index| b'0' + (number >> index.min(127) & 1) as u8)),
                _ => bits.extend(indices.map(|_| b'x')),
            }
        }
        bits
    }

    pub fn count_ones(&self, step: Step) -> u64 {
        match self.value(step) {
            Some(value) if self.width <= 128 => value.count_ones().into(),
            _ => self.bits(step).iter().filter(|&&bit| bit == b'1').count() as u64,
        }
    }

    /// In hex, with `x` or `z` for a digit that has such a bit. A single bit has no `0x`.
    pub fn text(&self, step: Step) -> String {
        let digit = |bits: &[u8]| match bits.iter().find(|bit| !bit.is_ascii_digit()) {
            Some(&unknown) => char::from(unknown),
            None => {
                char::from(b"0123456789abcdef"[bits.iter().rev().fold(0, |all, bit| all << 1 | usize::from(bit & 1))])
            }
        };
        let digits: String = self.bits(step).chunks(4).rev().map(digit).collect();
        match digits.trim_start_matches('0') {
            _ if self.width == 1 => digits,
            "" => "0x0".into(),
            digits => format!("0x{digits}"),
        }
    }

    /// The value from the start, and then each new one with the step at which it appears.
    pub fn changes(&self) -> impl Iterator<Item = (Step, Option<u128>)> {
        let mut step = 0;
        let mut last = None;
        std::iter::from_fn(move || {
            while step != Step::MAX {
                let at = step;
                let value = self.value(step);
                step = self.span.get().1;
                if last.replace(value) != Some(value) {
                    return Some((at, value));
                }
            }
            None
        })
    }

    /// For a clock: the step at which it last went to `level`, up to `step`.
    pub fn last_change_to(&self, level: u128, mut step: Step) -> Option<Step> {
        for _ in 0..2 {
            let value = self.value(step);
            let (from, _) = self.span.get();
            if value == Some(level) {
                return Some(from);
            }
            step = from.checked_sub(1)?;
        }
        None
    }

    /// Whether it has the value `level` at any step of `first..=last`.
    pub fn passes(&self, level: u128, mut first: Step, last: Step) -> bool {
        while first <= last && self.value(first) != Some(level) {
            first = self.span.get().1;
        }
        first <= last
    }

    pub fn is_ever_known(&self) -> bool {
        self.changes().any(|(_, value)| value.is_some())
    }
}

/// The steps at which a clock goes from one level to the other, ending at `level`. Its first value is no edge.
pub(super) fn edges(clock: &Sampler<'_>, level: u128) -> impl Iterator<Item = Step> {
    let mut before = None;
    let is_edge = move |&(_, value): &(Step, Option<u128>)| {
        std::mem::replace(&mut before, value) == Some(level ^ 1) && value == Some(level)
    };
    clock.changes().filter(is_edge).map(|(step, _)| step)
}
