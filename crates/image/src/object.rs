//! An image as the host describes it, and the *object* that a kernel gets for it: the descriptor, and after that the
//! format and the width, where AMD's device library looks for them. Formats have HSA's numbers.

use std::fmt;

use wavetrap_isa::op::Geometry;
use wavetrap_isa::{BufferFormats, ImageLayout, Target};

use crate::descriptor::{Image, ROW_ALIGNMENT, usual_pitch};
use crate::element::{Element, Number};

pub const OBJECT_WORDS: usize = 12;
/// Of an image's first texel, and of its rows, in bytes.
pub const ALIGNMENT: u64 = ROW_ALIGNMENT as u64;

/// The orders of channels: OpenCL's name, HSA's number, and the component that each of red, green, blue and alpha is.
pub const ORDERS: [(&str, u32, &str); 11] = [
    ("r", 1, "x001"),
    ("rg", 3, "xy01"),
    ("rgba", 8, "xyzw"),
    ("a", 0, "000x"),
    ("ra", 5, "x00y"),
    ("bgra", 9, "zyxw"),
    ("argb", 10, "yzwx"),
    ("srgba", SRGBA, "xyzw"),
    ("intensity", 16, "xxxx"),
    ("luminance", 17, "xxx1"),
    ("depth", 18, "x000"),
];
const SRGBA: u32 = 14;

/// The types of channels: HSA's number, the kind of number, and its bits.
const TYPES: [(u32, Number, usize); 12] = [
    (0, Number::Snorm, 8),
    (1, Number::Snorm, 16),
    (2, Number::Unorm, 8),
    (3, Number::Unorm, 16),
    (8, Number::Sint, 8),
    (9, Number::Sint, 16),
    (10, Number::Sint, 32),
    (11, Number::Uint, 8),
    (12, Number::Uint, 16),
    (13, Number::Uint, 32),
    (14, Number::Float, 16),
    (15, Number::Float, 32),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct TexelFormat {
    pub channel_type: u32,
    pub order: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Image(Geometry),
    /// One dimension, which kernels reach with buffer instructions.
    Buffer,
}

/// Why an image cannot be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misfit {
    NoImages(Target),
    Format,
    Size { most: [u32; 3] },
    Pitch,
}

/// An image that the chip can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Description {
    target: Target,
    format: TexelFormat,
    is_buffer: bool,
    /// At address zero.
    image: Image,
}

impl TexelFormat {
    pub fn new(number: Number, bits: usize, order: u32) -> Option<TexelFormat> {
        let &(channel_type, ..) = TYPES.iter().find(|row| (row.1, row.2) == (number, bits))?;
        Some(TexelFormat { channel_type, order })
    }

    pub fn element(self) -> Option<Element> {
        let &(_, number, bits) = TYPES.iter().find(|row| row.0 == self.channel_type)?;
        let letters = ORDERS.iter().find(|row| row.1 == self.order)?.2.as_bytes();
        let selector = |letter: u8| b"01  xyzw".iter().position(|&known| known == letter).unwrap_or(0) as u32;
        let selectors: [u32; 4] = std::array::from_fn(|channel| selector(letters[channel]));
        let components = selectors.into_iter().max()? as usize - 3;
        let widths: &[usize; 4] = [&[8; 4], &[16; 4], &[32; 4]][bits / 16];
        let number = match (self.order, number, bits) {
            (SRGBA, Number::Unorm, 8) => Number::Srgb,
            (SRGBA, ..) => return None,
            _ => number,
        };
        Some(Element { widths: &widths[..components], number, selectors })
    }
}

/// The width, the height, and the depth or the count of layers.
pub fn most_texels(shape: Shape) -> [u32; 3] {
    const SIDE: u32 = 16384;
    let Shape::Image(geometry) = shape else { return [u32::MAX, 1, 1] };
    let has_slices = geometry.has_layers() || geometry.axes() > 2;
    [SIDE, if geometry.axes() > 1 { SIDE } else { 1 }, if has_slices { 8192 } else { 1 }]
}

impl Description {
    /// `size` is as in [`most_texels`]. Without `row_bytes`, rows are padded to [`ALIGNMENT`].
    pub fn new(
        target: Target,
        shape: Shape,
        format: TexelFormat,
        size: [u64; 3],
        row_bytes: Option<u64>,
    ) -> Result<Description, Misfit> {
        if target.images() == ImageLayout::Absent {
            return Err(Misfit::NoImages(target));
        }
        let is_buffer = shape == Shape::Buffer;
        let element = format.element().filter(|element| !is_buffer || element.number != Number::Srgb);
        let element = element.ok_or(Misfit::Format)?;
        let most = most_texels(shape);
        if (0..3).any(|axis| !(1..=most[axis].into()).contains(&size[axis])) {
            return Err(Misfit::Size { most });
        }
        let size = size.map(|size| size as u32);
        let geometry = if let Shape::Image(geometry) = shape { geometry } else { Geometry::Line };
        let texel_bytes = element.bytes() as u64;
        let pitch = match row_bytes {
            _ if is_buffer => size[0],
            Some(bytes) if size[1..] != [1, 1] => {
                let pitch = u32::try_from(bytes / texel_bytes).ok().filter(|_| bytes.is_multiple_of(texel_bytes));
                pitch.filter(|&pitch| pitch >= size[0]).ok_or(Misfit::Pitch)?
            }
            _ => usual_pitch(size[0], &element),
        };
        let image = Image { address: 0, element, geometry, size, pitch };
        if !is_buffer && Image::decode(target, &image.encode(target)) != Ok(image) {
            return Err(Misfit::Pitch);
        }
        Ok(Description { target, format, is_buffer, image })
    }

    pub fn at(&self, address: u64) -> Image {
        Image { address, ..self.image }
    }

    /// Up to the end of the last texel.
    pub fn bytes(&self) -> u64 {
        self.image.address_of(self.image.size.map(|size| size - 1)) + self.image.element.bytes() as u64
    }

    pub fn alignment(&self) -> u64 {
        if self.is_buffer { self.image.element.bytes() as u64 } else { ALIGNMENT }
    }

    pub fn object(&self, address: u64) -> [u32; OBJECT_WORDS] {
        let mut words = [0; OBJECT_WORDS];
        match self.is_buffer {
            true => words[..4].copy_from_slice(&self.buffer_descriptor(address)),
            false => words[..8].copy_from_slice(&self.at(address).encode(self.target)),
        }
        // Only compressed images use these two. A capture follows plain pointers, and would otherwise miss the texels.
        words[6..8].copy_from_slice(&[address as u32, (address >> 32) as u32]);
        words[8..11].copy_from_slice(&[self.format.channel_type, self.format.order, self.image.size[0]]);
        words
    }

    /// As in AMD's runtime, its size counts bytes, although most chips compare it with the index. So a fetch just past
    /// the end does reach memory.
    fn buffer_descriptor(&self, address: u64) -> [u32; 4] {
        let element = &self.image.element;
        let formats = self.target.buffer_formats();
        let code = element.code(formats);
        let format = if formats == BufferFormats::Split { (code & 15) << 3 | code >> 4 } else { code };
        let selectors: u32 = (0..4).map(|channel| element.selectors[channel] << (3 * channel)).sum();
        let stride = element.bytes() as u32;
        let size = u32::try_from(self.bytes()).unwrap_or(u32::MAX);
        [address as u32, (address >> 32) as u32 | stride << 16, size, selectors | format << 12]
    }
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Misfit::NoImages(target) => write!(f, "{target} has no images; choose another target, such as gfx90a"),
            Misfit::Format => f.write_str("wavetrap has no images of this format; use 1, 2 or 4 equal channels"),
            Misfit::Size { most: [x, y, z] } => {
                write!(f, "an image of this kind has from 1 to {x} x {y} x {z} texels; change its size")
            }
            Misfit::Pitch => write!(f, "the chip cannot have this pitch; round the rows up to {ALIGNMENT} bytes"),
        }
    }
}
