//! Lists the targets that a file has code for, without unpacking the code.

use std::collections::HashSet;

use super::{Signature, bundle, find_images, host, kpack};

/// A library has the same targets for each of its source files, so the first few objects tell all.
const MOST_OBJECTS: usize = 64;

/// Such as `gfx90a:xnack-`, each once. Only a small part of a large file is read, and damage is passed over.
pub fn target_ids(file: &[u8]) -> Vec<String> {
    let all: Vec<String> = match kpack::Archive::parse(file) {
        Ok(archive) => archive.target_ids(None).map(String::from).collect(),
        Err(_) => host::places_for_code(file).into_iter().flat_map(ids_of_first_objects).collect(),
    };
    let mut seen = HashSet::new();
    all.into_iter().filter(|id| seen.insert(id.clone())).collect()
}

fn ids_of_first_objects(bytes: &[u8]) -> Vec<String> {
    let mut search = find_images(bytes);
    let mut ids = Vec::new();
    while ids.len() < MOST_OBJECTS
        && let Some((start, signature)) = search.next_signature()
    {
        let length = match signature {
            Signature::Elf => search.take_elf(start).unwrap_or(0),
            Signature::Bundle => search.take_bundle(start).unwrap_or(0),
            Signature::CompressedBundle => {
                let (listed, length) = bundle::compressed_target_ids(&bytes[start..]).unwrap_or_default();
                ids.extend(listed);
                length
            }
        };
        ids.extend(search.found.drain(..).flatten().map(|image| image.target_id));
        search.position = start + length.max(1);
    }
    ids
}
