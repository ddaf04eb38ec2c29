//! The texels that a sample reads, and their weights.
//!
//! A coordinate is first rounded to a 256th of a texel, as Direct3D specifies for texture units. AMD's device library
//! relies on that: for the nearest texel it passes that texel's corner, with the rounding error of a reciprocal.

use crate::descriptor::Image;
use crate::sampler::{Addressing, Sampler};

const STEPS: i64 = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tap {
    /// `None` in the border.
    pub texel: Option<[u32; 3]>,
    pub weight: f32,
}

/// The two texels that a sample lies between on each axis.
pub struct Footprint {
    sides: [[Option<u32>; 2]; 3],
    /// The weights of the second ones.
    fractions: [f32; 3],
}

impl Footprint {
    /// The third coordinate of an image with layers is the layer.
    pub fn of(image: &Image, sampler: &Sampler, coordinates: [f32; 3]) -> Footprint {
        let mut footprint = Footprint { sides: [[Some(0); 2]; 3], fractions: [0.0; 3] };
        for (axis, &coordinate) in coordinates.iter().enumerate().take(image.geometry.axes()) {
            let size = image.size[axis];
            let scale = if sampler.is_normalized { f64::from(size) } else { 1.0 };
            // A NaN becomes zero.
            let steps = (f64::from(coordinate) * scale * STEPS as f64).round_ties_even() as i64;
            let steps = if sampler.is_linear { steps.saturating_sub(STEPS / 2) } else { steps & !(STEPS - 1) };
            let first = steps.div_euclid(STEPS);
            footprint.sides[axis] = [first, first + 1].map(|index| place(sampler.addressing[axis], index, size));
            footprint.fractions[axis] = steps.rem_euclid(STEPS) as f32 / STEPS as f32;
        }
        if image.geometry.has_layers() {
            footprint.sides[2][0] = place(Addressing::Edge, coordinates[2].round_ties_even() as i64, image.size[2]);
        }
        footprint
    }

    /// `corner` has a bit for each axis on which it is the second texel.
    pub fn tap(&self, corner: usize) -> Tap {
        let side = |axis: usize| corner >> axis & 1;
        let weight = |axis: usize| if side(axis) == 1 { self.fractions[axis] } else { 1.0 - self.fractions[axis] };
        let texel = match [0, 1, 2].map(|axis| self.sides[axis][side(axis)]) {
            [Some(x), Some(y), Some(z)] => Some([x, y, z]),
            _ => None,
        };
        Tap { texel, weight: weight(0) * weight(1) * weight(2) }
    }
}

fn place(addressing: Addressing, index: i64, size: u32) -> Option<u32> {
    let size = i64::from(size);
    let placed = match addressing {
        Addressing::Repeat => index.rem_euclid(size),
        Addressing::Mirror => index.rem_euclid(2 * size).min((-1 - index).rem_euclid(2 * size)),
        Addressing::Edge => index.clamp(0, size - 1),
        Addressing::Border => index,
    };
    (0..size).contains(&placed).then_some(placed as u32)
}
