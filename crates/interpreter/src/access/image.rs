//! Image loads, stores, samples and gathers.
//!
//! A *tap* is one texel of each lane. A load or a store has one, and a linear filter up to eight. Observers hear of each
//! tap as of a formatted access, less the lanes in which it has no weight, so they need to know nothing of images.

use std::sync::Arc;

use wavetrap_image::{Flaw, Footprint, Image, Number, Sampler};
use wavetrap_isa::op::{Action, AddressPart, Geometry, Half, ImageAction, ImageOp, MemoryOp};
use wavetrap_isa::{Operand, Sreg};
use wavetrap_machine::{
    Access, AddressSpace, Allocation, Announced, Fault, Flow, ImageMiss, Shape, Staged, Stray, Wave, lanes_of,
};
use wavetrap_semantics::numbers::plain::f32_from_f16;
use wavetrap_semantics::places::{Source, Translated};

use super::formatted::{deliver, given};
use crate::code::{AccessForm, Context, Next, Read, Registers, Uop};
use crate::lowering::Lowering;

/// The corners that a gather puts into its four components.
const GATHERED: [usize; 4] = [2, 3, 1, 0];

pub(super) fn lower(lowering: &mut Lowering, op: &MemoryOp) -> Translated {
    let instruction = &lowering.site.instruction;
    let data = if op.action == Action::Store { instruction.src[0] } else { instruction.dst };
    let data = lowering.places.row(data, op.dwords() as u16)?;
    // Observers read the bytes of a store from here.
    let raw = lowering.places.temporary(4)?;
    let dst = if op.action == Action::Store { raw } else { data };
    let sources = [Source::vector(data), Source::ZERO, Source::vector(raw)];
    lowering.emit(run, &sources).to(dst).form = AccessForm { op: *op, ..AccessForm::NONE };
    Ok(())
}

struct Tap {
    /// The lanes that have a texel. In the others it counts as zero.
    lanes: u64,
    addresses: [u64; 64],
    weights: [f32; 64],
}

/// What an instruction is about to do.
struct Plan {
    op: ImageOp,
    image: Image,
    taps: Vec<Tap>,
    strays: Vec<Stray>,
}

/// The lanes of a tap that lie within 2 GiB in one allocation.
struct Piece {
    tap: usize,
    lanes: u64,
    allocation: Arc<Allocation>,
    base: u64,
    offsets: [u32; 64],
}

fn run(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    if wave.exec() == 0 {
        return uop.next();
    }
    let mut plan = match Plan::of(wave, uop) {
        Ok(plan) => plan,
        Err(Flaw::Unbound) => return reach_nothing(wave, uop, context, ImageMiss::Unbound),
        Err(Flaw::Invalid(problem)) => return reach_nothing(wave, uop, context, ImageMiss::Invalid(problem)),
        Err(Flaw::Unsupported(what)) => return context.fault(wave, uop, Fault::Unsupported(what)),
    };
    let pieces = plan.locate(uop, context);
    if !context.core.options.exact_bounds {
        // Outside an image, a card reads zero and stores nothing.
        if let Some(stray) = plan.strays.drain(..).find(|stray| stray.image_miss.is_none()) {
            return context.fault(wave, uop, Fault::Memory(Box::new(stray)));
        }
    }
    if plan.op.action == ImageAction::Store {
        plan.pack(wave, uop);
    }
    if wave.announced != Announced::Accesses && plan.announce(&pieces, wave, uop, context) == Flow::Stop {
        return context.hold(wave, uop, Announced::Accesses);
    }
    match plan.op.action {
        ImageAction::Store => plan.store(&pieces, wave, uop, context),
        _ => plan.load(&pieces, wave, uop, context),
    }
    uop.next()
}

fn stray(uop: &Uop, lanes: u64, addresses: [u64; 64]) -> Stray {
    let MemoryOp { action, bytes, .. } = uop.form.op;
    let destination = uop.site().instruction.dst.part(0);
    Stray {
        space: AddressSpace::Global,
        action,
        lanes,
        addresses,
        is_scalar: false,
        bytes,
        destination,
        image_miss: None,
    }
}

/// With no image to use. Like any stray, it is reported, and then loads zeros or stores nothing.
fn reach_nothing(wave: &mut Wave, uop: &Uop, context: &mut Context, miss: ImageMiss) -> Next {
    let is_defined = miss == ImageMiss::Unbound;
    let stray = Stray { image_miss: Some(Box::new(miss)), ..stray(uop, wave.exec(), [0; 64]) };
    if context.core.options.exact_bounds {
        let (observers, at) = context.announce(wave, uop);
        if wave.announced != Announced::Accesses && observers.stray(at, &stray) == Flow::Stop {
            return context.hold(wave, uop, Announced::Accesses);
        }
    } else if !is_defined {
        return context.fault(wave, uop, Fault::Memory(Box::new(stray)));
    }
    // A store's `dst` is a temporary.
    for lane in lanes_of(wave.exec()) {
        (0..uop.form.op.dwords()).for_each(|register| wave.lanes_mut(uop.dst, register)[lane] = 0);
    }
    uop.next()
}

fn descriptor<const WORDS: usize>(wave: &Wave, operand: Operand) -> [u32; WORDS] {
    let Operand::Scalar { first, .. } = operand else { return [0; WORDS] };
    std::array::from_fn(|word| wave.scalar(Sreg(first.0 + word as u8)))
}

/// A register that the kernel does not have reads as zero.
fn number(wave: &Wave, AddressPart { register, half }: AddressPart, lane: usize) -> u32 {
    let word = wave.vector(register).map_or(0, |lanes| lanes[lane]);
    half.map_or(word, |half| if half == Half::High { word >> 16 } else { word & 0xffff })
}

/// For each of an image's three axes: which coordinate of that geometry it is.
fn coordinates_of(geometry: Geometry) -> [Option<usize>; 3] {
    let layer = geometry.has_layers().then_some(geometry.axes());
    std::array::from_fn(|axis| (axis < geometry.axes()).then_some(axis).or(layer.filter(|_| axis == 2)))
}

impl Tap {
    const EMPTY: Tap = Tap { lanes: 0, addresses: [0; 64], weights: [0.0; 64] };

    fn add(&mut self, lane: usize, address: u64) {
        self.lanes |= 1 << lane;
        self.addresses[lane] = address;
    }
}

impl Plan {
    fn of(wave: &Wave, uop: &Uop) -> Result<Plan, Flaw> {
        let instruction = &uop.site().instruction;
        let op = ImageOp::of(instruction).expect("only such instructions are lowered here");
        let image = Image::decode(instruction.target, &descriptor(wave, instruction.addressing.base))?;
        let geometry = op.geometry(image.geometry);
        let part = |index| op.coordinate(instruction, geometry, index);
        let parts = coordinates_of(geometry).map(|index| index.map(part));
        let mut plan = Plan { op, image, taps: Vec::new(), strays: Vec::new() };
        if op.has_sampler() {
            plan.add_samples(wave, Sampler::decode(&descriptor(wave, instruction.addressing.scalar_offset))?, parts)?;
            return Ok(plan);
        }
        if op.has_level && lanes_of(wave.exec()).any(|lane| number(wave, part(geometry.coordinates()), lane) != 0) {
            return Err(Flaw::Unsupported("a level of a mipmap"));
        } else if op.action == ImageAction::Store && image.element.number == Number::Srgb {
            return Err(Flaw::Invalid("the image is in sRGB, which can only be read".into()));
        }
        plan.add_texels(wave, uop, parts);
        Ok(plan)
    }

    fn add_texels(&mut self, wave: &Wave, uop: &Uop, parts: [Option<AddressPart>; 3]) {
        let image = self.image;
        let texel_of = |lane| parts.map(|part| part.map_or(0, |part| number(wave, part, lane)));
        let mut tap = Tap::EMPTY;
        for lane in lanes_of(wave.exec()) {
            let texel = texel_of(lane);
            if (0..3).all(|axis| texel[axis] < image.size[axis]) {
                tap.add(lane, image.address_of(texel));
            }
        }
        let outside = wave.exec() & !tap.lanes;
        if let Some(first) = lanes_of(outside).next() {
            let own = coordinates_of(image.geometry);
            let axes = || (0..3).filter(|&axis| own[axis].is_some() || parts[axis].is_some());
            let texel = axes().map(|axis| texel_of(first)[axis] as i32).collect();
            let size = axes().map(|axis| image.size[axis]).collect();
            let image_miss = Some(Box::new(ImageMiss::Outside { texel, size }));
            self.strays.push(Stray { image_miss, ..stray(uop, outside, [image.address; 64]) });
        }
        self.taps.push(tap);
    }

    fn add_samples(&mut self, wave: &Wave, mut sampler: Sampler, parts: [Option<AddressPart>; 3]) -> Result<(), Flaw> {
        let image = &self.image;
        let gathers = self.op.action == ImageAction::Gather;
        if gathers && image.geometry.axes() != 2 {
            return Err(Flaw::Invalid("only an image of two dimensions can be gathered from".into()));
        } else if !gathers && sampler.is_linear && image.element.is_integer() {
            let problem = "the sampler filters linearly, and the image holds integers; read them as normalized floats";
            return Err(Flaw::Invalid(problem.into()));
        }
        sampler.is_normalized &= !self.op.counts_texels;
        sampler.is_linear |= gathers;
        self.taps.resize_with(if sampler.is_linear { 1 << image.geometry.axes() } else { 1 }, || Tap::EMPTY);
        for lane in lanes_of(wave.exec()) {
            let coordinate = |part: AddressPart| match (number(wave, part, lane), part.half) {
                (bits, Some(_)) => f32_from_f16(bits),
                (bits, None) => f32::from_bits(bits),
            };
            let footprint = Footprint::of(image, &sampler, parts.map(|part| part.map_or(0.0, coordinate)));
            for (index, tap) in self.taps.iter_mut().enumerate() {
                let corner = footprint.tap(if gathers { GATHERED[index] } else { index });
                tap.weights[lane] = corner.weight;
                if let Some(texel) = corner.texel.filter(|_| gathers || corner.weight != 0.0) {
                    tap.add(lane, image.address_of(texel));
                }
            }
        }
        Ok(())
    }

    /// An image may outlive its memory, or be larger than that.
    fn locate(&mut self, uop: &Uop, context: &mut Context) -> Vec<Piece> {
        let bytes = self.image.element.bytes() as u64;
        let cache = &mut context.core.allocations;
        let mut pieces: Vec<Piece> = Vec::new();
        for (index, tap) in self.taps.iter().enumerate() {
            let mut lost = 0;
            for lane in lanes_of(tap.lanes) {
                let address = tap.addresses[lane];
                let extent = cache.find(address, &uop.hint).filter(|extent| {
                    address >= extent.start_for(uop.form.op.action == Action::Store) && address + bytes <= extent.end
                });
                let Some(allocation) = extent.and_then(|extent| cache.allocation(extent.entry)) else {
                    lost |= 1 << lane;
                    continue;
                };
                let base = allocation.address + ((address - allocation.address) >> 31 << 31);
                let piece = match pieces.last_mut().filter(|last| (last.tap, last.base) == (index, base)) {
                    Some(last) => last,
                    None => {
                        let allocation = allocation.clone();
                        pieces.push_mut(Piece { tap: index, lanes: 0, allocation, base, offsets: [0; 64] })
                    }
                };
                piece.lanes |= 1 << lane;
                piece.offsets[lane] = (address - base) as u32;
            }
            if lost != 0 {
                self.strays.push(Stray { bytes: bytes as u8, ..stray(uop, lost, tap.addresses) });
            }
        }
        pieces
    }

    /// The channels that the instruction moves, in the order of its components.
    fn channels(&self) -> impl Iterator<Item = usize> + use<> {
        lanes_of(self.op.channels.into())
    }

    /// The first register that gets something of a tap's texels.
    fn destination(&self, uop: &Uop, tap: usize) -> Operand {
        let is_from_memory = |channel| self.image.element.component_of(channel).is_some();
        let Some(first) = self.channels().position(is_from_memory) else { return Operand::None };
        let gathers = self.op.action == ImageAction::Gather;
        let (component, count) = if gathers { (tap, 4) } else { (first, self.channels().count()) };
        let is_packed = uop.form.op.dwords() < count;
        uop.site().instruction.dst.part((component >> usize::from(is_packed)) as u8)
    }

    fn announce(&self, pieces: &[Piece], wave: &Wave, uop: &Uop, context: &mut Context) -> Flow {
        let (observers, at) = context.announce(wave, uop);
        let flow = self.strays.iter().fold(Flow::Continue, |flow, stray| flow.max(observers.stray(at, stray)));
        pieces.iter().fold(flow, |flow, piece| {
            let access = Access {
                space: AddressSpace::Global,
                action: uop.form.op.action,
                lanes: piece.lanes,
                base: piece.base,
                offsets: &piece.offsets,
                shape: Shape::General,
                bytes: self.image.element.bytes() as u8,
                dword_stride: 4,
                first_byte: 0,
                source: at.site.instruction.src[0].part(0),
                destination: self.destination(uop, piece.tap),
                staged: Staged(uop.src[2].at),
                allocation: Some(&piece.allocation),
            };
            flow.max(observers.access(at, &access))
        })
    }

    /// Channels that the instruction does not give are zero, or from gfx12 the first one again.
    fn pack(&self, wave: &mut Wave, uop: &Uop) {
        let element = &self.image.element;
        let repeats_first = uop.site().instruction.target.stores_repeat_first_component();
        for lane in lanes_of(wave.exec()) {
            let values = || given(wave, &uop.form.op, uop.src[0], element, lane);
            let mut channels = [values().next().filter(|_| repeats_first).unwrap_or(0); 4];
            self.channels().zip(values()).for_each(|(channel, value)| channels[channel] = value);
            let raw = element.texel(channels);
            (0..4).for_each(|word| wave.lanes_mut(uop.dst, word)[lane] = (raw >> (32 * word)) as u32);
        }
    }

    fn store(&self, pieces: &[Piece], wave: &Wave, uop: &Uop, context: &mut Context) {
        let bytes = self.image.element.bytes();
        for Piece { lanes, allocation, .. } in pieces {
            for lane in lanes_of(*lanes) {
                let address = self.taps[0].addresses[lane];
                let words = [0, 1, 2, 3].map(|word| uop.src[2].lane(wave, word, lane).to_le_bytes());
                let data = &words.as_flattened()[..bytes];
                match context.core.observers.host_link(allocation, address, bytes as u8) {
                    Some(link) => link.store(allocation, address, data),
                    None => allocation.write(address, data).unwrap_or_default(),
                }
            }
        }
    }

    fn load(&self, pieces: &[Piece], wave: &mut Wave, uop: &Uop, context: &mut Context) {
        let element = &self.image.element;
        let bytes = element.bytes();
        let mut texels = vec![[[[0; 4]; 4]; 64]; self.taps.len()];
        for Piece { tap, lanes, allocation, .. } in pieces {
            for lane in lanes_of(*lanes) {
                let address = self.taps[*tap].addresses[lane];
                let data = &mut texels[*tap][lane].as_flattened_mut()[..bytes];
                match context.core.observers.host_link(allocation, address, bytes as u8) {
                    Some(link) => link.load(allocation, address, data),
                    None => allocation.read(address, data).unwrap_or_default(),
                }
            }
        }
        for lane in lanes_of(wave.exec()) {
            let read = |tap: usize, channel| {
                element.channel(channel, |word| texels[tap][lane].get(word).map_or(0, |&it| u32::from_le_bytes(it)))
            };
            let mut values = [0; 4];
            for (component, channel) in self.channels().enumerate() {
                match self.op.action {
                    ImageAction::Gather => values = std::array::from_fn(|tap| self.flushed(read(tap, channel))),
                    ImageAction::Sample if self.taps.len() > 1 => {
                        let term = |(index, tap): (usize, &Tap)| {
                            f64::from(tap.weights[lane]) * f64::from(f32::from_bits(self.flushed(read(index, channel))))
                        };
                        let blend = self.taps.iter().enumerate().map(term).sum::<f64>();
                        values[component] = self.flushed((blend as f32).to_bits());
                    }
                    ImageAction::Sample => values[component] = self.flushed(read(0, channel)),
                    _ if self.taps[0].lanes >> lane & 1 == 0 => {}
                    _ => values[component] = read(0, channel),
                }
            }
            deliver(wave, uop, element, lane, values);
        }
    }

    /// A sampler passes no denormals, unlike a load.
    fn flushed(&self, value: u32) -> u32 {
        if !self.image.element.is_integer() && f32::from_bits(value).is_subnormal() { value & 1 << 31 } else { value }
    }
}
