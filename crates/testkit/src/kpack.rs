//! Writes kpack archives and libraries that refer to them, as ROCm's packaging does.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::tools::output_of;

/// Each object comes with its key, such as `lib/libblas.so#0`, and its target id.
pub fn archive(objects: &[(&str, &str, &[u8])], is_compressed: bool) -> Vec<u8> {
    archive_with(objects, is_compressed, |_| {})
}

/// `edit` may change the table before it is written.
pub fn archive_with(objects: &[(&str, &str, &[u8])], is_compressed: bool, edit: impl FnOnce(&mut Value)) -> Vec<u8> {
    const FIRST_BLOB: usize = 64;
    let mut table = json!({"format_version": 1, "group_name": "test", "gfx_arch_family": "any", "toc": {}});
    let mut file = b"KPAK\x01\0\0\0".to_vec();
    file.resize(FIRST_BLOB, 0);
    let mut blobs = Vec::new();
    if is_compressed {
        file.extend((objects.len() as u32).to_le_bytes());
    }
    for (ordinal, &(key, target_id, bytes)) in objects.iter().enumerate() {
        table["toc"][key][target_id] = json!({"type": "hsaco", "ordinal": ordinal, "original_size": bytes.len()});
        if is_compressed {
            let frame = ruzstd::encoding::compress_to_vec(bytes, ruzstd::encoding::CompressionLevel::Fastest);
            file.extend((frame.len() as u32).to_le_bytes());
            file.extend(frame);
        } else {
            blobs.push(json!({"offset": file.len(), "size": bytes.len()}));
            file.extend(bytes);
        }
    }
    if is_compressed {
        table["compression_scheme"] = json!("zstd-per-kernel");
        table["zstd_offset"] = json!(FIRST_BLOB);
        table["zstd_size"] = json!(file.len() - FIRST_BLOB);
    } else {
        table["compression_scheme"] = json!("none");
        table["blobs"] = json!(blobs);
    }
    edit(&mut table);
    let table_start = file.len() as u64;
    file[8..16].copy_from_slice(&table_start.to_le_bytes());
    file.extend(rmp_serde::to_vec(&table).expect("JSON can be MessagePack"));
    file
}

/// Copies the host's executable or library `from` to `to`, with a reference to the archives at `pattern`.
pub fn add_reference(from: &Path, to: &Path, library: &str, pattern: &str) {
    let reference = json!({"kpack_search_paths": [pattern], "kernel_name": library});
    let section = tempfile::NamedTempFile::new().expect("a temporary file can be made");
    fs::write(&section, rmp_serde::to_vec(&reference).expect("JSON can be MessagePack")).expect("it can be written");
    let addition = format!("--add-section=.rocm_kpack_ref={}", section.path().display());
    output_of(Command::new("llvm-objcopy-22").arg(addition).arg(from).arg(to));
}
