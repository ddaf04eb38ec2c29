//! The eight words that describe an image to an instruction.

use wavetrap_isa::op::Geometry;
use wavetrap_isa::{BufferFormats, ImageLayout, Target};

use crate::bits::Field;
use crate::element::{Element, Number};
use crate::flaw::Flaw;

/// Rows start at a multiple of this many bytes, unless the descriptor has a pitch.
pub(crate) const ROW_ALIGNMENT: u32 = 256;

const ADDRESS_LOW: Field = Field(0, 32);
const ADDRESS_HIGH: Field = Field(32, 8);
const HEIGHT: Field = Field(78, 14);
const TILING: Field = Field(116, 5);
const TYPE: Field = Field(124, 4);
/// Or the last layer.
const DEPTH: Field = Field(128, 13);
/// The first type that is an image.
const FIRST_TYPE: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image {
    pub address: u64,
    pub element: Element,
    pub geometry: Geometry,
    /// The third counts slices or layers, also in layers of one dimension.
    pub size: [u32; 3],
    /// From row to row, in texels.
    pub pitch: u32,
}

/// The fields that have moved between chips.
struct Fields {
    format: Field,
    width: Field,
    levels: Field,
    first_layer: Field,
    pitch: Option<Field>,
    /// The tiling of an image that has none.
    linear: u32,
}

impl Fields {
    fn of(layout: ImageLayout, geometry: Geometry) -> Fields {
        let is_flat = matches!(geometry, Geometry::Line | Geometry::Plane);
        // From gfx10.3, an image that has no depth keeps its pitch in that place.
        let in_depth = |width| is_flat.then_some(Field(DEPTH.0, width));
        let gfx9 = Fields {
            format: Field(52, 10),
            width: Field(64, 14),
            levels: Field(108, 8),
            first_layer: Field(160, 13),
            pitch: Some(Field(141, 16)),
            linear: 0,
        };
        let gfx10 =
            Fields { format: Field(52, 9), width: Field(62, 14), first_layer: Field(144, 13), pitch: None, ..gfx9 };
        match layout {
            ImageLayout::Gfx8 => Fields { pitch: Some(Field(141, 14)), linear: 8, ..gfx9 },
            ImageLayout::Gfx9 | ImageLayout::Absent => gfx9,
            ImageLayout::Gfx1010 => gfx10,
            ImageLayout::Gfx1030 => Fields { pitch: in_depth(14), ..gfx10 },
            ImageLayout::Gfx11 => Fields { format: Field(52, 8), pitch: in_depth(14), ..gfx10 },
            ImageLayout::Gfx12 => Fields { format: Field(49, 8), levels: Field(111, 5), pitch: in_depth(16), ..gfx10 },
        }
    }
}

fn selector(channel: usize) -> Field {
    Field(96 + 3 * channel, 3)
}

impl Image {
    pub fn decode(target: Target, words: &[u32; 8]) -> Result<Image, Flaw> {
        let geometry = match TYPE.get(words) {
            _ if *words == [0; 8] => return Err(Flaw::Unbound),
            0..4 => {
                return Err(invalid("is that of a buffer: linear memory is read with `tex1Dfetch`, and not sampled"));
            }
            kind @ ..FIRST_TYPE => return Err(invalid(&format!("has the type {kind}, which does not exist"))),
            kind => Geometry::of_code(kind - FIRST_TYPE).ok_or(Flaw::Unsupported("a cube or multisampled image"))?,
        };
        let fields = Fields::of(target.images(), geometry);
        let formats = target.buffer_formats();
        let format = fields.format.get(words);
        let code = match formats {
            // Images have two more bits for the data format than buffers.
            BufferFormats::Split if format & 0x30 != 0 => return Err(UNKNOWN_FORMAT),
            BufferFormats::Split => format & 15 | format >> 6 << 4,
            _ => format,
        };
        let element = Element::of_code(formats, code, std::array::from_fn(|channel| selector(channel).get(words)));
        let is_other_kind = code >> 4 > 7 && element.number != Number::Srgb;
        if code == 0 {
            return Err(invalid("has no format"));
        } else if !element.bytes().is_power_of_two() || formats == BufferFormats::Split && is_other_kind {
            return Err(UNKNOWN_FORMAT);
        } else if TILING.get(words) != fields.linear {
            return Err(Flaw::Unsupported("a tiled image, which no runtime under wavetrap makes"));
        } else if fields.levels.get(words) != 0 || fields.first_layer.get(words) != 0 {
            return Err(Flaw::Unsupported("a mipmap, or a view of some layers"));
        }
        let width = fields.width.get(words) + 1;
        let height = if geometry.axes() > 1 { HEIGHT.get(words) + 1 } else { 1 };
        let depth = if geometry.has_layers() || geometry.axes() > 2 { DEPTH.get(words) + 1 } else { 1 };
        let given_pitch = fields.pitch.map(|pitch| pitch.get(words) + 1).filter(|&pitch| pitch >= width.max(2));
        Ok(Image {
            address: u64::from(ADDRESS_HIGH.get(words)) << 40 | u64::from(ADDRESS_LOW.get(words)) << 8,
            element,
            geometry,
            size: [width, height, depth],
            pitch: given_pitch.unwrap_or(usual_pitch(width, &element)),
        })
    }

    /// Whatever the chip's fields cannot hold is cut off.
    pub fn encode(&self, target: Target) -> [u32; 8] {
        let layout = target.images();
        let fields = Fields::of(layout, self.geometry);
        let code = self.element.code(target.buffer_formats());
        let format = if target.buffer_formats() == BufferFormats::Split { code & 15 | code >> 4 << 6 } else { code };
        let [last_column, last_row, last_slice] = self.size.map(|size| size - 1);
        let mut words = [0; 8];
        let mut put = |field: Field, value| field.put(&mut words, value);
        put(ADDRESS_LOW, (self.address >> 8) as u32);
        put(ADDRESS_HIGH, (self.address >> 40) as u32);
        put(fields.format, format);
        put(fields.width, last_column);
        put(HEIGHT, last_row);
        put(DEPTH, last_slice);
        put(TILING, fields.linear);
        put(TYPE, FIRST_TYPE + self.geometry.code());
        (0..4).for_each(|channel| put(selector(channel), self.element.selectors[channel]));
        fields.pitch.into_iter().for_each(|pitch| put(pitch, self.pitch - 1));
        if layout == ImageLayout::Gfx8 && self.geometry.has_layers() {
            // This is where a kernel's library looks for the count of layers.
            put(Field(173, 13), last_slice);
        }
        words
    }

    /// `texel` must lie inside.
    pub fn address_of(&self, [x, y, z]: [u32; 3]) -> u64 {
        let row = u64::from(z) * u64::from(self.size[1]) + u64::from(y);
        self.address + (row * u64::from(self.pitch) + u64::from(x)) * self.element.bytes() as u64
    }
}

const UNKNOWN_FORMAT: Flaw = Flaw::Unsupported("an image of this format");

fn invalid(problem: &str) -> Flaw {
    Flaw::Invalid(format!("the image's descriptor {problem}"))
}

pub(crate) fn usual_pitch(width: u32, element: &Element) -> u32 {
    width.next_multiple_of(ROW_ALIGNMENT / element.bytes() as u32)
}
