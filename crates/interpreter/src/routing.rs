//! The handlers that take a value from another lane, or from a register that is chosen at run time.

use wavetrap_machine::{Chunk, NO_LANE, Routes, SimdLevel, Wave, lane_sources};
use wavetrap_semantics::places::{Row, Source};

use crate::code::{Context, Handler, Next, Read, Registers, Uop};
use crate::simd::{self, Routine, Simd};

/// Reads lane `src[1]` of `src[0]`, whatever EXEC holds.
pub(crate) fn read_lane(wave: &mut Wave, uop: &Uop, _: &mut Context) -> Next {
    let lane = uop.src[1].word(wave) as usize & (wave.lanes() - 1);
    wave.scalars[usize::from(uop.scalar_dst)] = uop.src[0].lane(wave, 0, lane);
    uop.next()
}

/// Gives each lane of `dst` that is in `written` the value of its source lane, or zero.
#[inline(always)]
fn apply(wave: &mut Wave, from: &Source, dst: Row, register: usize, routes: &Routes, written: u64) {
    // A lane with no source reads the entry after the wave's own.
    let mut values = [0; 256];
    if from.is_vector {
        let first = usize::from(from.at) + register * wave.halves();
        values[..wave.lanes()].copy_from_slice(Chunk::words(&wave.vectors[first..][..wave.halves()]));
    } else {
        values[..wave.lanes()].fill(from.lane(wave, register, 0));
    }
    for (lane, word) in wave.lanes_mut(dst, register).iter_mut().enumerate() {
        *word = if written >> lane & 1 != 0 { values[usize::from(routes[lane])] } else { *word };
    }
}

fn lanes_with_source(routes: &Routes) -> u64 {
    (0..64).fold(0, |mask, lane| mask | u64::from(routes[lane] != NO_LANE) << lane)
}

pub(crate) fn exchange(wave: &mut Wave, uop: &Uop, _: &mut Context) -> Next {
    let routes = lane_sources(wave, uop.site()).unwrap_or([NO_LANE; 64]);
    let written = wave.exec() & if uop.extra[0] != 0 { lanes_with_source(&routes) } else { !0 };
    apply(wave, &uop.src[0], uop.dst, 0, &routes, written);
    uop.next()
}

/// Also writes the mask of the lanes that may write their result, out of those in `src[1]`.
pub(crate) fn by_dpp(wave: &mut Wave, uop: &Uop, _: &mut Context) -> Next {
    let [words, needs_source] = uop.extra;
    let routes = lane_sources(wave, uop.site()).unwrap_or([NO_LANE; 64]);
    for register in 0..words as usize {
        apply(wave, &uop.src[0], uop.dst, register, &routes, !0);
    }
    let allowed = uop.src[1].pair(wave) & if needs_source != 0 { lanes_with_source(&routes) } else { !0 };
    wave.set_mask(uop.scalar_dst, wave.exec() & allowed);
    uop.next()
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
