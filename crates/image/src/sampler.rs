//! The four words that say how an image is sampled.

use crate::bits::Field;
use crate::flaw::Flaw;

const COUNTS_TEXELS: Field = Field(15, 1);
/// Truncated coordinates, minimum and maximum in place of blending, and the forcing of sRGB.
const SPECIALITIES: [Field; 3] = [Field(19, 2), Field(27, 1), Field(29, 2)];
const MAGNIFICATION: Field = Field(84, 2);
const MINIFICATION: Field = Field(86, 2);
/// Zero follows the other two.
const DEPTH_FILTER: Field = Field(88, 2);
const BORDER_COLOUR: Field = Field(126, 2);

/// What a coordinate outside the image means. The values are the hardware's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addressing {
    Repeat = 0,
    Mirror = 1,
    /// The nearest texel.
    Edge = 2,
    /// Zero in every component.
    Border = 6,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sampler {
    pub addressing: [Addressing; 3],
    /// Coordinates run from 0 to 1. Otherwise they count texels.
    pub is_normalized: bool,
    pub is_linear: bool,
}

fn addressing_field(axis: usize) -> Field {
    Field(3 * axis, 3)
}

impl Sampler {
    pub fn decode(words: &[u32; 4]) -> Result<Sampler, Flaw> {
        use Addressing::*;
        let mut addressing = [Edge; 3];
        for (axis, mode) in addressing.iter_mut().enumerate() {
            let code = addressing_field(axis).get(words);
            let known = [Repeat, Mirror, Edge, Border].into_iter().find(|&mode| mode as u32 == code);
            *mode = known.ok_or(Flaw::Unsupported("a sampler that mirrors once or clamps to half a border"))?;
        }
        if addressing.contains(&Border) && BORDER_COLOUR.get(words) != 0 {
            return Err(Flaw::Unsupported("a border that is not transparent black"));
        }
        // With one filter for all cases, an image of one level looks the same at any level of detail.
        let filter = MAGNIFICATION.get(words);
        let is_one_filter = MINIFICATION.get(words) == filter && [0, filter + 1].contains(&DEPTH_FILTER.get(words));
        if filter > 1 || !is_one_filter || SPECIALITIES.iter().any(|field| field.get(words) != 0) {
            return Err(Flaw::Unsupported("a filter other than nearest and linear"));
        }
        Ok(Sampler { addressing, is_normalized: COUNTS_TEXELS.get(words) == 0, is_linear: filter == 1 })
    }

    pub fn encode(&self) -> [u32; 4] {
        let mut words = [0; 4];
        (0..3).for_each(|axis| addressing_field(axis).put(&mut words, self.addressing[axis] as u32));
        COUNTS_TEXELS.put(&mut words, (!self.is_normalized).into());
        MAGNIFICATION.put(&mut words, self.is_linear.into());
        MINIFICATION.put(&mut words, self.is_linear.into());
        words
    }
}
