//! Images and samplers as arguments: how they are written, and what a kernel gets for them.

use std::sync::Arc;

use wavetrap_image::{Addressing, Description, Image, Number, ORDERS, Sampler, Shape, TexelFormat};
use wavetrap_isa::Target;
use wavetrap_isa::op::Geometry;
use wavetrap_machine::Allocation;

use super::element::Kind;
use super::npy::Header;

/// OpenCL's names.
const SHAPES: [(&str, Shape); 6] = [
    ("image1d", Shape::Image(Geometry::Line)),
    ("image2d", Shape::Image(Geometry::Plane)),
    ("image3d", Shape::Image(Geometry::Volume)),
    ("image1d_array", Shape::Image(Geometry::Lines)),
    ("image2d_array", Shape::Image(Geometry::Planes)),
    ("image1d_buffer", Shape::Buffer),
];
const ADDRESSINGS: [(&str, Addressing); 4] = [
    ("edge", Addressing::Edge),
    ("border", Addressing::Border),
    ("repeat", Addressing::Repeat),
    ("mirror", Addressing::Mirror),
];
const PLAIN_SAMPLER: Sampler = Sampler { addressing: [Addressing::Edge; 3], is_normalized: false, is_linear: false };

/// What is written before the `=` of an image, as in `image2d,bgra,norm`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ImageOptions {
    shape: Shape,
    order: Option<u32>,
    /// Integers stand for numbers from 0 or -1 to 1.
    is_norm: bool,
    /// For HIP, whose texture object is an image and a sampler in one.
    pub(super) sampler: Sampler,
}

fn named<T: Copy>(table: &[(&str, T)], word: &str) -> Option<T> {
    table.iter().find(|row| row.0 == word).map(|row| row.1)
}

/// Of the words after `sampler`, each of which has a comma before it.
pub(super) fn parse_sampler(words: &str) -> Result<Sampler, String> {
    words.split(',').skip(1).try_fold(PLAIN_SAMPLER, with_option)
}

fn with_option(sampler: Sampler, word: &str) -> Result<Sampler, String> {
    Ok(match (word, named(&ADDRESSINGS, word)) {
        (_, Some(addressing)) => Sampler { addressing: [addressing; 3], ..sampler },
        ("nearest" | "linear", _) => Sampler { is_linear: word == "linear", ..sampler },
        ("normalized", _) => Sampler { is_normalized: true, ..sampler },
        _ => {
            let known = "nearest or linear; edge, border, repeat or mirror; and normalized";
            return Err(format!("`{word}` is no option; a sampler has {known}"));
        }
    })
}

impl ImageOptions {
    /// `None` unless the first word names a kind of image.
    pub(super) fn parse(text: &str) -> Option<Result<ImageOptions, String>> {
        let mut words = text.split(',');
        let shape = named(&SHAPES, words.next()?)?;
        let plain = ImageOptions { shape, order: None, is_norm: false, sampler: PLAIN_SAMPLER };
        Some(words.try_fold(plain, |options, word| match ORDERS.iter().find(|row| row.0 == word) {
            Some(row) => Ok(ImageOptions { order: Some(row.1), ..options }),
            None if word == "norm" => Ok(ImageOptions { is_norm: true, ..options }),
            None => {
                let orders = ORDERS.map(|row| row.0).join(", ");
                let more = |problem| format!("{problem}. An image also has norm, and one of {orders}");
                Ok(ImageOptions { sampler: with_option(options.sampler, word).map_err(more)?, ..options })
            }
        }))
    }

    pub(super) fn name(&self) -> &'static str {
        SHAPES.iter().find(|row| row.1 == self.shape).map_or("image", |row| row.0)
    }

    /// Whether it is what an OpenCL parameter of this type takes.
    pub(super) fn suits(&self, type_name: &str) -> bool {
        type_name.replace("_depth", "").strip_suffix("_t") == Some(self.name())
    }

    /// Of an array whose axes are those of the image, from the layer to the column, and then perhaps the channel.
    pub(super) fn describe(&self, target: Target, header: &Header) -> Result<Description, String> {
        let geometry = if let Shape::Image(geometry) = self.shape { geometry } else { Geometry::Line };
        let axes = geometry.coordinates();
        let (sides, channels) = match header.shape().split_at_checked(axes) {
            Some((sides, [])) => (sides, 1),
            Some((sides, &[channels @ (1 | 2 | 4)])) => (sides, channels as usize),
            _ => {
                let shape = header.shape();
                return Err(format!(
                    "the array has the shape {shape:?}; give it {axes} axes, and a last one of 2 or 4 for channels"
                ));
            }
        };
        let size = match *sides {
            [layers, width] if geometry.has_layers() => [width, 1, layers],
            _ => std::array::from_fn(|axis| sides.iter().rev().nth(axis).copied().unwrap_or(1)),
        };
        let order = self.order.unwrap_or(ORDERS[channels / 2].1);
        let format = header.element().and_then(|element| {
            let number = match (element.kind, self.is_norm) {
                (Kind::Unsigned, true) => Number::Unorm,
                (Kind::Signed, true) => Number::Snorm,
                (Kind::Unsigned, false) => Number::Uint,
                (Kind::Signed, false) => Number::Sint,
                (Kind::Float, false) => Number::Float,
                _ => return None,
            };
            TexelFormat::new(number, 8 * usize::from(element.bytes), order)
        });
        let types =
            "an image holds f16, f32 or integers of up to 32 bits; `norm` needs 8 or 16, and `srgba` u8 with `norm`";
        let (format, element) = format.and_then(|format| Some((format, format.element()?))).ok_or(types)?;
        if element.widths.len() != channels {
            return Err(format!("that order has {} channels, and the array {channels}", element.widths.len()));
        }
        Description::new(target, self.shape, format, size, None).map_err(|misfit| misfit.to_string())
    }
}

/// Copies each row of an image between its place in `texels` and its place in `packed`, where rows have no padding.
pub(super) fn copy_rows(image: &Image, texels: &Arc<Allocation>, packed: &Arc<Allocation>, is_to_image: bool) {
    let [width, height, depth] = image.size;
    let mut row = vec![0; width as usize * image.element.bytes()];
    let starts = (0..depth).flat_map(|z| (0..height).map(move |y| image.address_of([0, y, z])));
    for (padded, plain) in starts.zip((packed.address..).step_by(row.len())) {
        let mut sides = [(texels, padded), (packed, plain)];
        sides.rotate_left(is_to_image.into());
        let [(source, from), (target, to)] = sides;
        source.read(from, &mut row);
        target.write(to, &row);
    }
}
