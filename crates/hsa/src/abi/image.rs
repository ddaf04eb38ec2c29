//! The extension for images and samplers.

use wavetrap_image::{Addressing, Description, Image, Misfit, Number, Sampler, TexelFormat};
use wavetrap_isa::op::Geometry;
use wavetrap_run::client::messages;

use super::{In, Out, call};
use crate::image_limits::shape;
use crate::runtime::{Runtime, Span};
use crate::status::{Result, Status, require};
use crate::topology::Agent;

const OPAQUE: u32 = 0;
const LINEAR: u32 = 1;

/// `hsa_ext_image_descriptor_t`
#[derive(Clone, Copy)]
#[repr(C)]
struct Request {
    geometry: u32,
    width: u64,
    height: u64,
    depth: u64,
    layers: u64,
    format: TexelFormat,
}

/// The offset and the range.
type Region = [[u32; 3]; 2];

fn check_gpu(agent: u64) -> Result {
    if Agent::of(agent)? == Agent::Cpu { Err(Status::ERROR_INVALID_AGENT) } else { Ok(()) }
}

fn refusal(misfit: Misfit) -> Status {
    messages::warn(format!("an image is refused: {misfit}"));
    match misfit {
        Misfit::NoImages(_) | Misfit::Format => Status::EXT_ERROR_IMAGE_FORMAT_UNSUPPORTED,
        Misfit::Size { .. } => Status::EXT_ERROR_IMAGE_SIZE_UNSUPPORTED,
        Misfit::Pitch => Status::EXT_ERROR_IMAGE_PITCH_UNSUPPORTED,
    }
}

/// A pitch of zero leaves the choice to us.
fn describe(runtime: &Runtime, request: In<Request>, access: u32, [row, slice]: [u64; 2]) -> Result<Description> {
    let Request { geometry, width, height, depth, layers, format } = request.get()?;
    let shape = shape(geometry).filter(|_| (1..=3).contains(&access)).ok_or(Status::ERROR_INVALID_ARGUMENT)?;
    let size = [width, height.max(1), depth.max(layers).max(1)];
    let description = Description::new(runtime.chip.target, shape, format, size, Some(row).filter(|&row| row != 0));
    let description = description.map_err(refusal)?;
    let own_slice = description.at(0).address_of([0, 0, 1]);
    if size[2] > 1 && ![0, own_slice].contains(&slice) { Err(refusal(Misfit::Pitch)) } else { Ok(description) }
}

#[unsafe(no_mangle)]
extern "C" fn hsa_ext_image_get_capability(
    agent: u64,
    geometry: u32,
    format: In<TexelFormat>,
    mask: Out<u32>,
) -> Status {
    const READ_ONLY: u32 = 1;
    /// Also written, or both at once, and with the same layout for each.
    const EVERYTHING: u32 = 0x17;
    call(|runtime| {
        check_gpu(agent)?;
        let shape = shape(geometry).ok_or(Status::ERROR_INVALID_ARGUMENT)?;
        let smallest = Description::new(runtime.chip.target, shape, format.get()?, [1; 3], None);
        mask.set(smallest.map_or(0, |it| if it.at(0).element.number == Number::Srgb { READ_ONLY } else { EVERYTHING }))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_ext_image_get_capability_with_layout(
    agent: u64,
    geometry: u32,
    format: In<TexelFormat>,
    layout: u32,
    mask: Out<u32>,
) -> Status {
    call(|_| {
        require(layout == LINEAR)
            .and_then(|()| hsa_ext_image_get_capability(agent, geometry, format, mask).into_result())
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_ext_image_data_get_info(
    agent: u64,
    request: In<Request>,
    access: u32,
    info: Out<[u64; 2]>,
) -> Status {
    hsa_ext_image_data_get_info_with_layout(agent, request, access, OPAQUE, 0, 0, info)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_ext_image_data_get_info_with_layout(
    agent: u64,
    request: In<Request>,
    access: u32,
    layout: u32,
    row_pitch: u64,
    slice_pitch: u64,
    info: Out<[u64; 2]>,
) -> Status {
    call(|runtime| {
        check_gpu(agent).and(require(layout <= LINEAR))?;
        let description = describe(runtime, request, access, [row_pitch, slice_pitch])?;
        info.set([description.bytes(), description.alignment()])
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_ext_image_create(
    agent: u64,
    request: In<Request>,
    data: u64,
    access: u32,
    image: Out<u64>,
) -> Status {
    hsa_ext_image_create_with_layout(agent, request, data, access, OPAQUE, 0, 0, image)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_ext_image_create_with_layout(
    agent: u64,
    request: In<Request>,
    data: u64,
    access: u32,
    layout: u32,
    row_pitch: u64,
    slice_pitch: u64,
    image: Out<u64>,
) -> Status {
    call(|runtime| {
        check_gpu(agent).and(require(layout <= LINEAR))?;
        let description = describe(runtime, request, access, [row_pitch, slice_pitch])?;
        image.set_with(|| runtime.create_image(&description, data))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_ext_image_destroy(agent: u64, image: u64) -> Status {
    call(|runtime| check_gpu(agent).and_then(|()| runtime.destroy_image(image)))
}

/// In our order of the axes. HSA counts the layers of one dimension on its second, and ignores the axes that an image lacks.
fn box_of(image: &Image, region: Region) -> Region {
    let place = |[x, y, z]: [u32; 3], absent: u32| match image.geometry {
        Geometry::Line => [x, absent, absent],
        Geometry::Lines => [x, absent, y],
        Geometry::Plane => [x, y, absent],
        Geometry::Planes | Geometry::Volume => [x, y, z],
    };
    [place(region[0], 0), place(region[1], 1)]
}

/// The rows of a region of an image, each with its counterpart in plain memory.
fn row_pairs(
    runtime: &Runtime,
    image: u64,
    region: In<Region>,
    [start, row, slice]: [u64; 3],
) -> Result<Vec<[Span; 2]>> {
    let image = runtime.image(image)?;
    let [origin, extent] = box_of(&image, region.get()?);
    let height = u64::from(extent[1]);
    let row = row.max(u64::from(extent[0]) * image.element.bytes() as u64);
    let slice = slice.max(row.saturating_mul(height));
    let pair = |(own, index): (Span, u64)| {
        let offset = (index / height).saturating_mul(slice).saturating_add((index % height).saturating_mul(row));
        Ok([own, runtime.span(start.saturating_add(offset), own.size())?])
    };
    runtime.rows_of_image(&image, origin, extent)?.into_iter().zip(0..).map(pair).collect()
}

#[unsafe(no_mangle)]
extern "C" fn hsa_ext_image_import(agent: u64, from: u64, row: u64, slice: u64, to: u64, region: In<Region>) -> Status {
    call(|runtime| {
        check_gpu(agent)?;
        for [texels, plain] in row_pairs(runtime, to, region, [from, row, slice])? {
            runtime.copy_now(texels, plain);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_ext_image_export(agent: u64, from: u64, to: u64, row: u64, slice: u64, region: In<Region>) -> Status {
    call(|runtime| {
        check_gpu(agent)?;
        for [texels, plain] in row_pairs(runtime, from, region, [to, row, slice])? {
            runtime.copy_now(plain, texels);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_ext_image_copy(
    agent: u64,
    from: u64,
    from_offset: In<[u32; 3]>,
    to: u64,
    to_offset: In<[u32; 3]>,
    range: In<[u32; 3]>,
) -> Status {
    call(|runtime| {
        check_gpu(agent)?;
        let [from, to] = [runtime.image(from)?, runtime.image(to)?];
        let rows = |image: &Image, offset: In<[u32; 3]>| {
            let [origin, extent] = box_of(image, [offset.get()?, range.get()?]);
            runtime.rows_of_image(image, origin, extent)
        };
        let [sources, targets] = [rows(&from, from_offset)?, rows(&to, to_offset)?];
        require(from.element == to.element && sources.len() == targets.len())?;
        targets.into_iter().zip(sources).for_each(|(target, source)| runtime.copy_now(target, source));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_ext_image_clear(agent: u64, image: u64, channels: In<[u32; 4]>, region: In<Region>) -> Status {
    call(|runtime| {
        check_gpu(agent)?;
        let image = runtime.image(image)?;
        require(image.element.number != Number::Srgb)?;
        let [origin, extent] = box_of(&image, region.get()?);
        let targets = runtime.rows_of_image(&image, origin, extent)?;
        let row =
            image.element.texel(channels.get()?).to_le_bytes()[..image.element.bytes()].repeat(extent[0] as usize);
        let source = runtime.span(row.as_ptr() as u64, row.len() as u64)?;
        targets.into_iter().for_each(|target| runtime.copy_now(target, source));
        Ok(())
    })
}

/// The modes of coordinates and of the filter, and then of each axis.
fn create_sampler(agent: u64, modes: Result<[u32; 5]>, handle: Out<u64>) -> Status {
    use Addressing::*;
    call(|runtime| {
        check_gpu(agent)?;
        let [coordinates, filter, axes @ ..] = modes?;
        // AMD's runtime takes the first, which is "undefined", for repetition.
        let addressing = axes.map(|mode| [Repeat, Edge, Border, Repeat, Mirror].get(mode as usize).copied());
        let ([Some(x), Some(y), Some(z)], 0..2, 0..2) = (addressing, coordinates, filter) else {
            return Err(Status::EXT_ERROR_SAMPLER_DESCRIPTOR_UNSUPPORTED);
        };
        let sampler = Sampler { addressing: [x, y, z], is_normalized: coordinates == 1, is_linear: filter == 1 };
        handle.set_with(|| runtime.create_sampler(sampler))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_ext_sampler_create(agent: u64, modes: In<[u32; 3]>, sampler: Out<u64>) -> Status {
    create_sampler(agent, modes.get().map(|[coordinates, filter, all]| [coordinates, filter, all, all, all]), sampler)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_ext_sampler_create_v2(agent: u64, modes: In<[u32; 5]>, sampler: Out<u64>) -> Status {
    create_sampler(agent, modes.get(), sampler)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_ext_sampler_destroy(agent: u64, sampler: u64) -> Status {
    call(|runtime| check_gpu(agent).and_then(|()| runtime.destroy_sampler(sampler)))
}

/// `hsa_ext_images_1_pfn_t`. Version 1.00 has the first ten.
pub(super) fn table() -> [*const (); 13] {
    [
        hsa_ext_image_get_capability as _,
        hsa_ext_image_data_get_info as _,
        hsa_ext_image_create as _,
        hsa_ext_image_destroy as _,
        hsa_ext_image_copy as _,
        hsa_ext_image_import as _,
        hsa_ext_image_export as _,
        hsa_ext_image_clear as _,
        hsa_ext_sampler_create as _,
        hsa_ext_sampler_destroy as _,
        hsa_ext_image_get_capability_with_layout as _,
        hsa_ext_image_data_get_info_with_layout as _,
        hsa_ext_image_create_with_layout as _,
    ]
}
