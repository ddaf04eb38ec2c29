//! AMD GPU code objects, versions 3 to 6: where they hide, what they declare, and their source lines.
//!
//! [`find_images`] lists the code objects in a file's bytes, whatever wraps them. [`CodeObject`] is one of them,
//! parsed. [`load`], [`load_all`] and [`load_kernel`] do both steps for one target. Addresses are the ELF file's own.
//! Only `source_files` and `split_library` read files.
//!
//! This crate is internal to wavetrap and has no stable interface.

mod code_object;
mod container;
mod debug;
mod descriptor;
mod elf;
mod error;
mod inflate;
mod kernel;
mod loader;
mod names;
mod select;
mod short_names;
mod source_files;
mod split_library;
pub mod variables;

pub use code_object::CodeObject;
pub use code_object::compiler::{Compiler, is_copy_kernel, is_fill_kernel, is_housekeeping};
pub use code_object::parameters::types_in_signature;
pub use container::{Image, Images, find_images, kpack, target_ids};
pub use debug::{DebugInfo, Frame, SourceLine, is_library_source};
pub use descriptor::{Descriptor, SystemSgprs, UserSgprs};
pub use elf::metadata::{AddressSpace, Argument, KernelMetadata, PrintfFormat, ValueKind};
pub use elf::naming::{with_cluster_size, with_parameter_names};
pub use elf::{Section, Segment, Symbol, SymbolKind};
pub use error::Error;
pub use kernel::Kernel;
pub use names::{OPENCL_BODY_PREFIX, bare_name, demangle, stable_name, without_template_arguments};
pub use select::{load, load_all, load_kernel};
pub use short_names::{abridged, has_tag_of, is_long_name, short_name};
pub use source_files::{read_source, read_source_bytes};
pub use split_library::{code_or_archives, installed_target_ids, read_code_file};
