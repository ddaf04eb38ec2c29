//! How a handler reads its sources, 32 lanes at a time.

use std::mem::MaybeUninit;

use wavetrap_machine::{Chunk, Wave};
use wavetrap_semantics::operation::Shape;
use wavetrap_semantics::places::Source;

use crate::code::{Read, Registers};
use crate::simd::{Doubles, Lanes, Simd};

#[inline(always)]
fn mask_half(wave: &Wave, source: &Source, half: usize) -> u32 {
    wave.scalars[usize::from(source.at as u8) + half] ^ source.flip[half % 2]
}

/// A source of one word, or the low word of a pair, for one half of the wave.
#[inline(always)]
pub(crate) fn words<S: Simd>(wave: &Wave, source: &Source, half: usize) -> Chunk {
    if source.is_vector {
        S::and_xor(wave.chunk(usize::from(source.at) + half), !0, 0)
    } else {
        S::splat(source.word(wave))
    }
}

#[inline(always)]
fn floats<S: Simd>(wave: &Wave, source: &Source, half: usize) -> Chunk {
    if !source.is_vector {
        return S::splat(wave.scalars[usize::from(source.at as u8)] & source.keep ^ source.flip[0]);
    }
    let register = wave.chunk(usize::from(source.at) + half);
    if source.has_modifiers { S::and_xor(register, source.keep, source.flip[0]) } else { S::and_xor(register, !0, 0) }
}

/// The bits of any source in one lane, for operations that are not compiled to vector code.
pub(super) fn of_lane(wave: &Wave, source: &Source, shape: Shape, lane: usize) -> u64 {
    let word = |register: usize| match source.is_vector {
        true => source.lane(wave, register, lane),
        false => wave.scalars[usize::from(source.at as u8) + register],
    };
    let [low, high] = match shape {
        Shape::Absent => [0; 2],
        Shape::Flag => [mask_half(wave, source, lane / 32) >> (lane % 32) & 1, 0],
        Shape::Word => [source.lane(wave, 0, lane), 0],
        Shape::Pair => [source.lane(wave, 0, lane), source.lane(wave, 1, lane)],
        Shape::Single => [word(0) & source.keep ^ source.flip[0], 0],
        Shape::Double => [source.lane(wave, 0, lane), word(1) & source.keep ^ source.flip[1]],
    };
    u64::from(high) << 32 | u64::from(low)
}

/// Which 32 lanes of a wave are meant.
#[derive(Clone, Copy)]
pub(super) struct Half {
    pub index: usize,
    /// The chunks of one register.
    pub count: usize,
    /// Otherwise doubles and flags come in the order in which doubles are cheapest to join.
    pub in_order: bool,
}

/// A source on its way into a function. Pairs are only located, so that they are loaded where they are used.
pub(super) struct Operand<'a> {
    source: &'a Source,
    word: Chunk,
    pair: Option<[Lanes<'a>; 2]>,
}

/// Room for a scalar pair's two vectors.
pub(super) type Room = [MaybeUninit<Chunk>; 2];

impl<'a> Operand<'a> {
    #[inline(always)]
    pub fn locate<S: Simd>(wave: &'a Wave, source: &'a Source, shape: Shape, half: Half, room: &'a mut Room) -> Self {
        let first = usize::from(source.at);
        let [low, high] = room;
        let mut word = Chunk::ZERO;
        let mut pair = None;
        match shape {
            Shape::Absent => {}
            Shape::Word => word = words::<S>(wave, source, half.index),
            Shape::Single => word = floats::<S>(wave, source, half.index),
            Shape::Flag if half.in_order => word = S::spread(mask_half(wave, source, half.index)),
            Shape::Flag => word = S::spread(S::shuffled(mask_half(wave, source, half.index))),
            Shape::Pair | Shape::Double if source.is_vector => {
                let chunk = first + half.index;
                pair = Some([Lanes::of(wave.chunk(chunk)), Lanes::of(wave.chunk(chunk + half.count))]);
            }
            Shape::Pair | Shape::Double => {
                // A double's high word gets its modifiers as it is loaded.
                let flip = if matches!(shape, Shape::Pair) { source.flip[1] } else { 0 };
                let second = wave.scalars[first % 256 + 1] ^ flip;
                pair = Some([Lanes::repeating::<S>(source.word(wave), low), Lanes::repeating::<S>(second, high)]);
            }
        }
        Operand { source, word, pair }
    }

    #[inline(always)]
    pub fn load<S: Simd>(&self, shape: Shape, half: Half) -> Values {
        let mut words = match self.pair {
            Some([low, high]) => [S::read(low), S::read(high)],
            None => [self.word, Chunk::ZERO],
        };
        let mut doubles = Doubles([0; 32]);
        if matches!(shape, Shape::Double) {
            words[1] = S::and_xor(&words[1], self.source.keep, self.source.flip[1]);
            doubles = S::join(&words, half.in_order);
        }
        Values { words, doubles }
    }
}

/// A source's values. Doubles are joined by shuffles, which the compiler does not find by itself.
pub(super) struct Values {
    words: [Chunk; 2],
    doubles: Doubles,
}

impl Values {
    #[inline(always)]
    pub fn at(&self, shape: Shape, lane: usize) -> u64 {
        match shape {
            Shape::Double => self.doubles.0[lane],
            Shape::Pair => u64::from(self.words[1].0[lane]) << 32 | u64::from(self.words[0].0[lane]),
            _ => self.words[0].0[lane].into(),
        }
    }
}
