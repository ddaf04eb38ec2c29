//! The program's images and samplers. A handle is the address of what a kernel reads for it.

use std::sync::{Arc, LazyLock};

use wavetrap_image::{Description, Image, Sampler};
use wavetrap_machine::Purpose;
use wavetrap_run::client::messages;

use super::{Handles, Runtime, Span};
use crate::status::{Result, Status, require};

static IMAGES: LazyLock<Handles<Image>> = LazyLock::new(Handles::default);
static SAMPLERS: LazyLock<Handles<Sampler>> = LazyLock::new(Handles::default);

impl Runtime {
    pub fn create_image(&self, description: &Description, address: u64) -> Result<u64> {
        let alignment = description.alignment();
        if address == 0 || !address.is_multiple_of(alignment) {
            messages::warn(format!("no image can start at {address:#x}; align its memory to {alignment} bytes"));
            return Err(Status::ERROR_INVALID_ARGUMENT);
        }
        let handle = self.place("image's descriptor", &description.object(address))?;
        IMAGES.insert(handle, Arc::new(description.at(address)));
        Ok(handle)
    }

    pub fn create_sampler(&self, sampler: Sampler) -> Result<u64> {
        // HIP copies eight words.
        let handle = self.place("sampler's descriptor", &[sampler.encode(), [0; 4]].concat())?;
        SAMPLERS.insert(handle, Arc::new(sampler));
        Ok(handle)
    }

    pub fn destroy_image(&self, handle: u64) -> Result {
        require(IMAGES.remove(handle).is_some() && self.system.memory.free(handle).is_ok())
    }

    pub fn destroy_sampler(&self, handle: u64) -> Result {
        require(SAMPLERS.remove(handle).is_some() && self.system.memory.free(handle).is_ok())
    }

    pub fn image(&self, handle: u64) -> Result<Image> {
        IMAGES.get(handle).map(|image| *image).ok_or(Status::ERROR_INVALID_ARGUMENT)
    }

    /// The rows of a box of texels, slice after slice.
    pub fn rows_of_image(&self, image: &Image, origin: [u32; 3], extent: [u32; 3]) -> Result<Vec<Span>> {
        if (0..3).any(|axis| u64::from(origin[axis]) + u64::from(extent[axis]) > image.size[axis].into()) {
            let size = image.size;
            messages::warn(format!("a copy of {extent:?} texels from {origin:?} on does not fit an image of {size:?}"));
            return Err(Status::ERROR_INVALID_ARGUMENT);
        } else if extent.contains(&0) {
            return Ok(Vec::new());
        }
        let [x, y, z] = origin;
        let row_bytes = u64::from(extent[0]) * image.element.bytes() as u64;
        let starts = (z..z + extent[2]).flat_map(|z| (y..y + extent[1]).map(move |y| image.address_of([x, y, z])));
        starts.map(|start| self.span(start, row_bytes)).collect()
    }

    fn place(&self, name: &str, words: &[u32]) -> Result<u64> {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let allocation = self.system.memory.allocate(bytes.len() as u64, Purpose::runtime(name));
        let allocation = allocation.or(Err(Status::ERROR_OUT_OF_RESOURCES))?;
        allocation.write(allocation.address, &bytes);
        Ok(allocation.address)
    }
}
