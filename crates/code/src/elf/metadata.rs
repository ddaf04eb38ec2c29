//! What the compiler says about each kernel, from the MessagePack notes.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Error;
use crate::elf::{self, Elf};

/// Real documents nest five deep.
const MAX_NESTING: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct KernelMetadata {
    #[serde(rename = ".name")]
    pub name: String,
    /// The descriptor's symbol.
    #[serde(rename = ".symbol")]
    pub symbol: String,
    /// In the order of their offsets, so the hidden ones come last.
    #[serde(rename = ".args")]
    pub arguments: Vec<Argument>,
    #[serde(rename = ".kernarg_segment_size")]
    pub kernarg_bytes: u32,
    #[serde(rename = ".group_segment_fixed_size")]
    pub lds_bytes: u32,
    #[serde(rename = ".private_segment_fixed_size")]
    pub scratch_bytes: u32,
    #[serde(rename = ".uses_dynamic_stack")]
    pub uses_dynamic_stack: bool,
    /// With VCC and the other special pairs.
    #[serde(rename = ".sgpr_count")]
    pub sgpr_count: Option<u32>,
    /// With the AGPRs: their sum where they share a file, and the larger of the two on gfx908.
    #[serde(rename = ".vgpr_count")]
    pub vgpr_count: Option<u32>,
    #[serde(rename = ".agpr_count")]
    pub agpr_count: Option<u32>,
    #[serde(rename = ".sgpr_spill_count")]
    pub sgpr_spills: Option<u32>,
    #[serde(rename = ".vgpr_spill_count")]
    pub vgpr_spills: Option<u32>,
    #[serde(rename = ".max_flat_workgroup_size")]
    pub max_group_size: Option<u32>,
    #[serde(rename = ".reqd_workgroup_size")]
    pub required_group_size: Option<[u32; 3]>,
    /// In work-groups.
    #[serde(rename = ".cluster_dims")]
    pub cluster_size: Option<[u32; 3]>,
    /// Non-zero if the code assumes that no work-group is partial.
    #[serde(rename = ".uniform_work_group_size")]
    pub uniform_group_size: u32,
    /// Such as `OpenCL C`.
    #[serde(rename = ".language")]
    pub language: Option<String>,
    /// `init` or `fini` for a kernel that a runtime launches by itself.
    #[serde(rename = ".kind")]
    pub kind: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Argument {
    #[serde(rename = ".name")]
    pub name: Option<String>,
    /// As the source spells it, such as `float*`. Only OpenCL records it.
    #[serde(rename = ".type_name")]
    pub type_name: Option<String>,
    #[serde(rename = ".offset")]
    pub offset: u32,
    #[serde(rename = ".size")]
    pub size: u32,
    #[serde(rename = ".value_kind")]
    pub kind: ValueKind,
    #[serde(rename = ".address_space")]
    pub address_space: Option<AddressSpace>,
    /// Of the LDS that a `DynamicSharedPointer` points to.
    #[serde(rename = ".pointee_align")]
    pub pointee_alignment: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AddressSpace {
    Private,
    Global,
    Constant,
    Local,
    Generic,
    Region,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ValueKind {
    ByValue,
    GlobalBuffer,
    DynamicSharedPointer,
    Sampler,
    Image,
    Pipe,
    Queue,
    HiddenBlockCountX,
    HiddenBlockCountY,
    HiddenBlockCountZ,
    HiddenGroupSizeX,
    HiddenGroupSizeY,
    HiddenGroupSizeZ,
    HiddenRemainderX,
    HiddenRemainderY,
    HiddenRemainderZ,
    HiddenGlobalOffsetX,
    HiddenGlobalOffsetY,
    HiddenGlobalOffsetZ,
    HiddenGridDims,
    HiddenNone,
    HiddenPrintfBuffer,
    HiddenHostcallBuffer,
    HiddenHeapV1,
    HiddenDefaultQueue,
    HiddenCompletionAction,
    HiddenMultigridSyncArg,
    HiddenDynamicLdsSize,
    HiddenPrivateBase,
    HiddenSharedBase,
    HiddenQueuePtr,
    /// A kind from a later compiler. New kinds have always been hidden ones.
    #[serde(other)]
    Unknown,
}

impl ValueKind {
    /// The runtime supplies it, and the caller does not.
    pub fn is_hidden(self) -> bool {
        use ValueKind::*;
        !matches!(self, ByValue | GlobalBuffer | DynamicSharedPointer | Sampler | Image | Pipe | Queue)
    }
}

/// One `printf` call whose format stays on the host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PrintfFormat {
    /// What the kernel writes before the arguments. HIP's buffered `printf` has 0 here, and `hash,format` as the text.
    pub id: u32,
    pub argument_sizes: Vec<u32>,
    /// As the compiler wrote it, with its backslash escapes.
    pub format: String,
}

impl PrintfFormat {
    /// Reads `id:count:size:...:format`.
    fn parse(entry: &str) -> Option<PrintfFormat> {
        let mut rest = entry;
        let mut number = || {
            let (digits, tail) = rest.split_once(':')?;
            digits.parse::<u32>().ok().inspect(|_| rest = tail)
        };
        let id = number()?;
        let count = number()?;
        // The count includes arguments that the format does not use, and those have no size.
        let argument_sizes = (0..count).map_while(|_| number()).collect();
        Some(PrintfFormat { id, argument_sizes, format: rest.to_owned() })
    }
}

#[derive(Default)]
pub(crate) struct Metadata {
    pub kernels: Vec<KernelMetadata>,
    pub printf_formats: Vec<PrintfFormat>,
}

fn decode<T: DeserializeOwned>(note: &[u8]) -> Result<T, Error> {
    let mut decoder = rmp_serde::Deserializer::from_read_ref(note);
    decoder.set_max_depth(MAX_NESTING);
    T::deserialize(&mut decoder).map_err(|cause| Error::damaged("kernel metadata", cause))
}

pub(crate) fn read(elf: &Elf) -> Result<Metadata, Error> {
    #[derive(Deserialize)]
    struct Document {
        #[serde(rename = "amdhsa.kernels", default)]
        kernels: Vec<KernelMetadata>,
        #[serde(rename = "amdhsa.printf", default)]
        printf: Vec<String>,
    }

    let mut metadata = Metadata::default();
    for note in elf::metadata_notes(elf.bytes())? {
        let document: Document = decode(note)?;
        metadata.kernels.extend(document.kernels);
        metadata.printf_formats.extend(document.printf.iter().filter_map(|entry| PrintfFormat::parse(entry)));
    }
    Ok(metadata)
}

/// The processor's name as the file spells it, for one that is newer than our tables.
pub(crate) fn declared_target(bytes: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Document {
        #[serde(rename = "amdhsa.target")]
        target: String,
    }

    let document: Document = decode(elf::metadata_notes(bytes).ok()?.first()?).ok()?;
    Some(document.target.split_once("--")?.1.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_format_keeps_its_own_colons() {
        let format = PrintfFormat::parse("3:2:4:8:at %d: %f").unwrap();
        assert_eq!((format.id, &format.argument_sizes[..], &format.format[..]), (3, &[4, 8][..], "at %d: %f"));
        assert_eq!(PrintfFormat::parse("1:4000000000:4:x").unwrap().argument_sizes, [4]);
    }

    #[test]
    fn deep_nesting_is_refused() {
        let nested = [vec![0x91; 100_000], vec![0]].concat();
        assert!(decode::<serde::de::IgnoredAny>(&nested).is_err());
    }
}
