//! Buffers at addresses that the user chooses.
//!
//! Any number can then point into one: two arguments that overlap, a member of a structure, or an entry of a table.

use std::str::FromStr;
use std::sync::Arc;

use wavetrap_machine::{Allocation, MemoryError, Purpose};
use wavetrap_system::Device;

use super::argument::Argument;
use super::binding::{Output, make_buffer};
use super::element::integer;
use crate::error::Error;

/// Lower addresses are those of null pointers and their members.
const ADDRESSES: std::ops::Range<u64> = 1 << 16..1 << 47;

/// Written `NAME@ADDRESS=BUFFER`.
#[derive(Clone, Debug, PartialEq)]
pub struct PlacedBuffer {
    pub name: String,
    pub address: u64,
    /// Always an [`Argument::Buffer`].
    pub buffer: Argument,
}

impl FromStr for PlacedBuffer {
    type Err = String;

    fn from_str(text: &str) -> Result<PlacedBuffer, String> {
        let form = || String::from("write NAME@ADDRESS=BUFFER, as in `table@0x200000000000=in.npy:out.npy`");
        let (name, rest) = text.split_once('@').filter(|(name, _)| !name.is_empty()).ok_or_else(form)?;
        let (address, buffer) = rest.split_once('=').ok_or_else(form)?;
        let address = integer(address).and_then(|address| address.try_into().ok()).ok_or_else(form)?;
        if !ADDRESSES.contains(&address) {
            return Err(format!("choose an address from {:#x} to {:#x}", ADDRESSES.start, ADDRESSES.end - 1));
        }
        match buffer.parse()? {
            buffer @ Argument::Buffer { .. } => Ok(PlacedBuffer { name: name.into(), address, buffer }),
            _ => Err(form()),
        }
    }
}

/// Makes the buffers, and gives those that are to be saved. Nothing else may have been allocated yet.
pub(super) fn place(device: &Device, buffers: &[PlacedBuffer]) -> Result<Vec<Output>, Error> {
    let mut outputs = Vec::new();
    let mut made = Vec::<Arc<Allocation>>::new();
    for PlacedBuffer { name, address, buffer } in buffers {
        let Argument::Buffer { content, save_to } = buffer else { continue };
        let refuse = |problem: String| Error::Refused(format!("`{name}` cannot lie at {address:#x}: {problem}"));
        let (header, allocation) = make_buffer(content, |size| {
            // Making a buffer clears its pages.
            let pages = |address: u64, size: u64| address >> 12..=address.saturating_add(size.max(1) - 1) >> 12;
            let own = pages(*address, size);
            let meets = |other: &&Arc<Allocation>| {
                let other = pages(other.address, other.size);
                own.start() <= other.end() && other.start() <= own.end()
            };
            if let Some(other) = made.iter().find(meets) {
                return Err(refuse(format!("it shares a page with {}; move them apart", super::name_of(other))));
            }
            let purpose = Purpose { name: Some(name.clone()), is_written: true, ..Purpose::default() };
            device.system.memory.allocate_at(*address, size, purpose).map_err(|error| match error {
                MemoryError::Occupied(_) => {
                    refuse("wavetrap itself is there; addresses near 0x200000000000 are free".into())
                }
                error => error.into(),
            })
        })?;
        made.push(allocation.clone());
        outputs.extend(save_to.clone().map(|path| Output { path, header, allocation, image: None }));
    }
    Ok(outputs)
}
