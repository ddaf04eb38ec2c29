//! The attributes of an agent that say what images it can have.

use wavetrap_image::{ALIGNMENT, Shape, most_texels};
use wavetrap_isa::op::Geometry::*;
use wavetrap_isa::{ImageLayout, Target};

use crate::process;

/// Of an `hsa_ext_image_geometry_t`. The last two hold depths.
pub fn shape(geometry: u32) -> Option<Shape> {
    let geometries =
        [Some(Line), Some(Plane), Some(Volume), Some(Lines), Some(Planes), None, Some(Plane), Some(Planes)];
    Some(geometries.get(geometry as usize)?.map_or(Shape::Buffer, Shape::Image))
}

/// `index` counts from the first attribute of the extension. The result is in the 32-bit words that HIP has room for,
/// although the header says `size_t`.
pub fn attribute(target: Target, index: u32) -> Vec<u32> {
    let sides = |geometry, axes: usize| most_texels(Shape::Image(geometry))[..axes].to_vec();
    let limit = match index {
        0 | 1 => sides(Line, 1),
        2 => most_texels(Shape::Buffer)[..1].to_vec(),
        3..=6 => sides(Plane, 2),
        7 => sides(Volume, 3),
        8 => sides(Planes, 3)[2..].to_vec(),
        // How many images and samplers a kernel can have.
        9..=11 => vec![64],
        _ => return vec![ALIGNMENT as u32],
    };
    // From limits of zero HIP 6 concludes that the GPU has no textures. An older one would refuse `hipMallocPitch` too.
    let has_none = target.images() == ImageLayout::Absent && !process::has_hip_that_needs_images();
    if has_none { vec![0; limit.len()] } else { limit }
}
