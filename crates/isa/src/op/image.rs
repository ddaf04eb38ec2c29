//! Image instructions: loads, stores, samples and gathers of images that have one level.
//!
//! Their [`MemoryOp`] is a formatted access in [`Space::Image`], which is all that most users need. [`ImageOp`] has the rest.

use super::memory::{Action, Half, MemoryOp, Space, Transfer};
use crate::{Encoding, ImageLayout, Instruction, Operand, Vreg};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Geometry {
    Line,
    Plane,
    Volume,
    /// Layers of one dimension.
    Lines,
    /// Layers of two.
    Planes,
}

impl Geometry {
    /// Those along which it can be filtered, so without the layer.
    pub fn axes(self) -> usize {
        match self {
            Geometry::Line | Geometry::Lines => 1,
            Geometry::Plane | Geometry::Planes => 2,
            Geometry::Volume => 3,
        }
    }

    pub fn has_layers(self) -> bool {
        matches!(self, Geometry::Lines | Geometry::Planes)
    }

    pub fn coordinates(self) -> usize {
        self.axes() + usize::from(self.has_layers())
    }

    /// Its number in an instruction. That in a descriptor is greater by 8.
    pub fn code(self) -> u32 {
        [0, 1, 2, 4, 5][self as usize]
    }

    /// `None` for cubes, and for images with several samples in a texel.
    pub fn of_code(code: u32) -> Option<Geometry> {
        use Geometry::*;
        [Line, Plane, Volume, Lines, Planes].into_iter().find(|geometry| geometry.code() == code)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageAction {
    Load,
    Store,
    Sample,
    /// One channel of each of the four texels that a linear filter would blend.
    Gather,
}

/// Where one number of an address is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AddressPart {
    pub register: Vreg,
    /// `None` if it fills the register.
    pub half: Option<Half>,
}

/// An address is the gradients, the coordinates and the level, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageOp {
    pub action: ImageAction,
    /// A bit for each of red, green, blue and alpha.
    pub channels: u8,
    /// Coordinates count texels, whatever the sampler says.
    pub counts_texels: bool,
    pub has_level: bool,
    /// Before gfx10 the instruction says only whether there is a layer.
    geometry: Option<Geometry>,
    has_layer: bool,
    has_gradients: bool,
    has_short_gradients: bool,
    has_short_coordinates: bool,
    has_short_data: bool,
}

/// Where an encoding has its flags.
struct Flags {
    dimension: Option<u8>,
    layered: Option<u8>,
    unnormalized: u8,
    short_descriptor: Option<u8>,
    short_address: Option<u8>,
    short_data: u8,
    level_warning: u8,
}

impl Flags {
    #[rustfmt::skip]
    fn of(layout: ImageLayout) -> Option<Flags> {
        use ImageLayout::*;
        let (dimension, layered, unnormalized, short_descriptor, short_address, short_data, level_warning) = match layout {
            Absent => return None,
            Gfx8 =>              (None,    Some(14), 12, Some(15), None,     63, 17),
            Gfx9 =>              (None,    Some(14), 12, None,     Some(15), 63, 17),
            Gfx1010 | Gfx1030 => (Some(3), None,     12, Some(15), Some(62), 63, 17),
            Gfx11 =>             (Some(2), None,      7, Some(15), Some(16), 17, 54),
            Gfx12 =>             (Some(0), None,     13, Some(4),  Some(6),   5, 40),
        };
        Some(Flags { dimension, layered, unnormalized, short_descriptor, short_address, short_data, level_warning })
    }
}

impl ImageOp {
    /// `None` for the image instructions that are not executed, and for all others.
    pub fn of(instruction: &Instruction) -> Option<ImageOp> {
        let flags = Flags::of(instruction.target.images()).filter(|_| instruction.encoding == Encoding::Image)?;
        let bits = &instruction.encoded.bits;
        let is_set = |position: Option<u8>| position.is_some_and(|position| bits.is_set(position));
        let mut words = instruction.mnemonic.strip_prefix("image_")?.split('_');
        let action = match words.next()? {
            "load" => ImageAction::Load,
            "store" => ImageAction::Store,
            "sample" => ImageAction::Sample,
            "gather4" => ImageAction::Gather,
            _ => return None,
        };
        let geometry = match flags.dimension {
            Some(position) => Some(Geometry::of_code(bits.get(position, 3))?),
            None => None,
        };
        let has_short_coordinates = is_set(flags.short_address);
        let mut op = ImageOp {
            action,
            channels: instruction.immediate as u8,
            counts_texels: bits.is_set(flags.unnormalized),
            has_level: false,
            geometry,
            has_layer: is_set(flags.layered),
            has_gradients: false,
            // gfx9 has one flag for both.
            has_short_gradients: has_short_coordinates && geometry.is_none(),
            has_short_coordinates,
            has_short_data: bits.is_set(flags.short_data),
        };
        for word in words {
            match word {
                "lz" => {}
                "mip" | "l" => op.has_level = true,
                "d" => op.has_gradients = true,
                "g16" => op.has_short_gradients = true,
                _ => return None,
            }
        }
        let has_channels = if action == ImageAction::Gather { op.channels.count_ones() == 1 } else { op.channels != 0 };
        (has_channels && !is_set(flags.short_descriptor) && !bits.is_set(flags.level_warning)).then_some(op)
    }

    pub fn has_sampler(&self) -> bool {
        matches!(self.action, ImageAction::Sample | ImageAction::Gather)
    }

    /// What its address describes, if it is used on an image of the geometry `described`.
    pub fn geometry(&self, described: Geometry) -> Geometry {
        self.geometry.unwrap_or(match (described.axes(), self.has_layer) {
            (1, false) => Geometry::Line,
            (1, true) => Geometry::Lines,
            (2, false) => Geometry::Plane,
            (2, true) => Geometry::Planes,
            _ => Geometry::Volume,
        })
    }

    /// The coordinate numbered `index` in an address of that geometry. The level follows the last.
    pub fn coordinate(&self, instruction: &Instruction, geometry: Geometry, index: usize) -> AddressPart {
        let first = 2 * self.registers_of_gradient(geometry);
        part(instruction, first, index, self.has_short_coordinates)
    }

    fn registers_of_gradient(&self, geometry: Geometry) -> usize {
        let numbers = if self.has_gradients { geometry.axes() } else { 0 };
        if self.has_short_gradients { numbers.div_ceil(2) } else { numbers }
    }

    /// The numbers of its address, in order. Before gfx10 these are only the ones that it reads for every image.
    pub(super) fn address(&self, instruction: &Instruction) -> impl Iterator<Item = AddressPart> {
        let geometry = self.geometry(Geometry::Line);
        let each = self.registers_of_gradient(geometry);
        let gradient =
            move |first| (0..geometry.axes()).map(move |axis| part(instruction, first, axis, self.has_short_gradients));
        let gradients = [0, each].into_iter().filter(|_| self.has_gradients).flat_map(gradient);
        let body = 0..geometry.coordinates() + usize::from(self.has_level);
        gradients.chain(body.map(move |index| self.coordinate(instruction, geometry, index)))
    }

    pub(super) fn as_access(&self, instruction: &Instruction) -> MemoryOp {
        let (action, data) = match self.action {
            ImageAction::Store => (Action::Store, instruction.src[0]),
            _ => (Action::Load, instruction.dst),
        };
        let components = if self.action == ImageAction::Gather { 4 } else { self.channels.count_ones() as u8 };
        let registers = if let Operand::Vector { count, .. } = data { count } else { 1 };
        let bytes = if self.has_short_data && components == 1 { 2 } else { 4 * registers };
        let transfer = Transfer::Formatted { components, is_16_bit: self.has_short_data };
        MemoryOp { transfer, ..MemoryOp::plain(Space::Image, action, bytes) }
    }
}

/// Number `index` of those that start in the address's register numbered `first`.
fn part(instruction: &Instruction, first: usize, index: usize, is_short: bool) -> AddressPart {
    let half = is_short.then_some([Half::Low, Half::High][index % 2]);
    AddressPart { register: address_register(instruction, first + (index >> usize::from(is_short))), half }
}

/// An address is a list of runs of registers. The last run is as long as it needs to be.
fn address_register(instruction: &Instruction, mut index: usize) -> Vreg {
    let encoded = &instruction.encoded;
    let shapes = encoded.row.form.image;
    let lengths = shapes.and_then(|shapes| shapes.shape(&encoded.bits)).map_or(&[][..], |shape| shape.addresses);
    let mut run = 0;
    while run + 1 < lengths.len() && index >= lengths[run].into() {
        index -= usize::from(lengths[run]);
        run += 1;
    }
    let first = shapes.map_or(0, |shapes| encoded.bits.get(shapes.address_shifts[run], 8));
    Vreg(first as u16 + index as u16)
}
