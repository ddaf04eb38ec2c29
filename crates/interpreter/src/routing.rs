//! The handlers that take a value from another lane, or from a register that is chosen at run time.

use wavetrap_machine::{Chunk, SimdLevel, Wave};
use wavetrap_semantics::places::{Row, Source};

use crate::code::{Context, Handler, KnownRoutes, Next, Read, Uop};
use crate::simd::{self, Routine, Simd};

/// Reads lane `src[1]` of `src[0]`, whatever EXEC holds.
pub(crate) fn read_lane(wave: &mut Wave, uop: &Uop, _: &mut Context) -> Next {
    let lane = uop.src[1].word(wave) as usize & (wave.lanes() - 1);
    wave.scalars[usize::from(uop.scalar_dst)] = uop.src[0].lane(wave, 0, lane);
    uop.next()
}

/// Gives each lane of `dst` that is in `written` the value of its source lane, or zero.
#[inline(always)]
fn apply<S: Simd>(wave: &mut Wave, from: &Source, dst: Row, register: usize, routes: &KnownRoutes, written: u64) {
    let halves = wave.halves();
    // In wave32, a source among the upper lanes gives zero.
    let mut values = [Chunk::ZERO; 2];
    for (half, value) in values.iter_mut().enumerate().take(halves) {
        *value = match from.is_vector {
            true => wave.vectors[usize::from(from.at) + register * halves + half],
            false => S::splat(from.lane(wave, register, 0)),
        };
    }
    for (half, sources) in routes.sources.iter().enumerate().take(halves) {
        let mut value = Chunk::ZERO;
        S::merge(&mut value, &S::permuted(&values, sources), (routes.with_source >> (32 * half)) as u32);
        S::merge(&mut wave.vectors[dst.chunk() + register * halves + half], &value, (written >> (32 * half)) as u32);
    }
}

/// The data is `src[0]`, and `src[1]` and `src[2]` choose the lanes. With `extra[0]`, a lane with no source is left alone.
pub(crate) fn exchange(level: SimdLevel) -> Handler {
    simd::handler::<Exchange>(level)
}

struct Exchange;

impl Routine for Exchange {
    #[inline(always)]
    fn run<S: Simd>(wave: &mut Wave, uop: &Uop, _: &mut Context) -> Next {
        let mut last = uop.decoded().routes.borrow_mut();
        let routes = KnownRoutes::of(&mut last, wave, uop.site(), &uop.src[1..3]);
        let written = wave.exec() & if uop.extra[0] != 0 { routes.with_source } else { !0 };
        apply::<S>(wave, &uop.src[0], uop.dst, 0, routes, written);
        uop.next()
    }
}

/// Also writes the mask of the lanes that may write their result, out of those in `src[1]`.
pub(crate) fn by_dpp(level: SimdLevel) -> Handler {
    simd::handler::<ByDpp>(level)
}

struct ByDpp;

impl Routine for ByDpp {
    #[inline(always)]
    fn run<S: Simd>(wave: &mut Wave, uop: &Uop, _: &mut Context) -> Next {
        let [words, needs_source] = uop.extra;
        let mut last = uop.decoded().routes.borrow_mut();
        let routes = KnownRoutes::of(&mut last, wave, uop.site(), &[]);
        for register in 0..words as usize {
            apply::<S>(wave, &uop.src[0], uop.dst, register, routes, !0);
        }
        let allowed = uop.src[1].pair(wave) & if needs_source != 0 { routes.with_source } else { !0 };
        wave.set_mask(uop.scalar_dst, wave.exec() & allowed);
        uop.next()
    }
}

/// Copies `extra[0]` registers, with `src[1]` added to the number of the source and `src[2]` to that of the
/// destination. Beyond the kernel's registers, a source reads v0 and a write is dropped.
pub(crate) fn move_vectors(level: SimdLevel) -> Handler {
    simd::handler::<MoveVectors>(level)
}

struct MoveVectors;

impl Routine for MoveVectors {
    #[inline(always)]
    fn run<S: Simd>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
        let [from, to] = [1, 2].map(|index| uop.src[index].word(wave) as i32 as isize);
        let halves = wave.halves() as isize;
        let own = (usize::from(wave.file.rows) * wave.halves()) as isize;
        let place = |first: usize, index: isize, word: isize| {
            let chunk = first as isize + (index + word) * halves;
            (index == 0 || (0..own).contains(&chunk)).then_some(chunk as usize)
        };
        for word in 0..uop.extra[0] as isize {
            let mut source = uop.src[0];
            if source.is_vector {
                source.at = place(source.at.into(), from, word).unwrap_or(0) as u16;
            }
            let Some(chunk) = place(uop.dst.chunk(), to, word) else { continue };
            for half in 0..wave.halves() {
                let value = match source.is_vector {
                    true => wave.vectors[usize::from(source.at) + half],
                    false => S::splat(source.word(wave)),
                };
                match wave.scalars[usize::from(uop.exec) + half] {
                    0 => {}
                    u32::MAX => wave.vectors[chunk + half] = value,
                    exec => S::merge(&mut wave.vectors[chunk + half], &value, exec),
                }
            }
        }
        uop.run_next(wave, context)
    }
}
