//! Adds what a compiler has left out of a kernel's metadata, as Triton does: its parameters' names, and its clusters.
//!
//! They go into the code object's own bytes, so that captures and snapshots keep them.

use std::mem::offset_of;

use object::LittleEndian as Le;
use object::elf::{SHT_NOTE, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use rmpv::Value;

use super::{NT_AMDGPU_METADATA, damaged, header, metadata_notes};
use crate::Error;

type Section = SectionHeader64<Le>;

/// A copy of an object with one kernel, whose first parameters have these names and types.
pub fn with_parameter_names(bytes: &[u8], parameters: &[(String, String)]) -> Result<Vec<u8>, Error> {
    with_kernels_changed(bytes, |kernel| {
        for (argument, (name, type_name)) in list_in(kernel, ".args").iter_mut().zip(parameters) {
            set(argument, ".name", name[..].into());
            set(argument, ".type_name", type_name[..].into());
        }
    })
}

/// A copy of an object whose kernels run in clusters of so many work-groups.
pub fn with_cluster_size(bytes: &[u8], size: [u32; 3]) -> Result<Vec<u8>, Error> {
    with_kernels_changed(bytes, |kernel| set(kernel, ".cluster_dims", size.into_iter().collect()))
}

fn set(map: &mut Value, name: &str, value: Value) {
    if let Value::Map(entries) = map {
        entries.retain(|(key, _)| key.as_str() != Some(name));
        entries.push((name.into(), value));
    }
}

fn with_kernels_changed(bytes: &[u8], change: impl FnMut(&mut Value)) -> Result<Vec<u8>, Error> {
    let unusable = |cause: &dyn std::fmt::Display| Error::damaged("kernel metadata", cause);
    let [mut note] = metadata_notes(bytes)?[..] else { return Err(unusable(&"it is not one note")) };
    let mut document = rmpv::decode::read_value(&mut note).map_err(|cause| unusable(&cause))?;
    list_in(&mut document, "amdhsa.kernels").iter_mut().for_each(change);
    let mut content = Vec::new();
    rmpv::encode::write_value(&mut content, &document).map_err(|cause| unusable(&cause))?;

    let mut copy = bytes.to_vec();
    let start = copy.len().next_multiple_of(8);
    copy.resize(start, 0);
    copy.extend([7, content.len() as u32, NT_AMDGPU_METADATA].into_iter().flat_map(u32::to_le_bytes));
    copy.extend(b"AMDGPU\0\0".iter().chain(&content));
    copy.resize(copy.len().next_multiple_of(4), 0);

    let header = header(bytes)?;
    let sections = header.section_headers(Le, bytes).map_err(damaged)?;
    let notes = sections.iter().position(|section| section.sh_type(Le) == SHT_NOTE).unwrap_or(0);
    let entry = header.e_shoff(Le) as usize + notes * size_of::<Section>();
    for (field, value) in [(offset_of!(Section, sh_offset), start), (offset_of!(Section, sh_size), copy.len() - start)]
    {
        copy[entry + field..][..8].copy_from_slice(&(value as u64).to_le_bytes());
    }
    Ok(copy)
}

/// Empty if the map has no such list.
fn list_in<'a>(map: &'a mut Value, name: &str) -> &'a mut [Value] {
    let Value::Map(entries) = map else { return &mut [] };
    match entries.iter_mut().find(|(key, _)| key.as_str() == Some(name)) {
        Some((_, Value::Array(list))) => list,
        _ => &mut [],
    }
}
