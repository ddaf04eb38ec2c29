//! Matches the arguments on the command line to the kernel's parameters, and makes their buffers.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use wavetrap_code::{self as code, ValueKind};
use wavetrap_image::Image;
use wavetrap_isa::Target;
use wavetrap_machine::{Allocation, Kernel, Purpose};
use wavetrap_system::Device;

use super::argument::{Argument, Content};
use super::element::{Element, Kind, integer};
use super::image::{ImageOptions, copy_rows};
use super::npy::Header;
use crate::error::Error;

/// A buffer that is to be saved after the kernel.
pub struct Output {
    pub path: PathBuf,
    pub(super) header: Header,
    pub(super) allocation: Arc<Allocation>,
    /// The image that the kernel uses in its place, with the memory of that.
    pub(super) image: Option<(Image, Arc<Allocation>)>,
}

impl Output {
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        self.image.iter().for_each(|(image, texels)| copy_rows(image, texels, &self.allocation, false));
        let mut block = vec![0; self.allocation.size.min(1 << 20) as usize];
        self.header.write(out, &[])?;
        for address in (self.allocation.address..self.allocation.end()).step_by(1 << 20) {
            let length = block.len().min((self.allocation.end() - address) as usize);
            self.allocation.read(address, &mut block[..length]).ok_or(io::ErrorKind::NotFound)?;
            out.write_all(&block[..length])?;
        }
        Ok(())
    }
}

/// The explicit arguments in place, and what they need.
pub(crate) struct Bound {
    pub bytes: Vec<u8>,
    /// With the kernel's own.
    pub lds_bytes: u32,
    pub outputs: Vec<Output>,
}

pub(super) fn bind(device: &Device, kernel: &Kernel, arguments: &[Argument]) -> Result<Bound, Error> {
    let parameters = kernel.program.code.parameters(kernel.info());
    let target = kernel.target();
    let kernel = kernel.info();
    let refuse = |problem: String| Error::Arguments { problem, signature: signature(kernel, &parameters) };
    if kernel.metadata.is_some() && parameters.len() != arguments.len() {
        let are_tritons =
            parameters.len() == arguments.len() + 2 && parameters.iter().all(|parameter| parameter.type_name.is_none());
        let hint = if are_tritons { " (Triton adds two pointers of its own; pass `null null` for them)" } else { "" };
        let wanted = wavetrap_model::counted(parameters.len() as u64, "argument");
        let given = arguments.len();
        return Err(refuse(format!("the kernel takes {wanted}, and was given {given}{hint}")));
    }
    let mut bound = Bound { bytes: Vec::new(), lds_bytes: kernel.descriptor.lds_bytes, outputs: Vec::new() };
    for (index, argument) in arguments.iter().enumerate() {
        let slot = Slot { target, index, parameter: parameters.get(index), refuse: &refuse };
        let value = slot.value(device, argument, &mut bound)?;
        if let Some(size) = slot.size().filter(|&size| size != value.len()) {
            return Err(slot.refusal(&format!("this takes {size} bytes, and was given {}", value.len())));
        }
        let unnamed_offset = bound.bytes.len().next_multiple_of(value.len().next_power_of_two().min(16));
        let offset = slot.parameter.map_or(unnamed_offset, |parameter| parameter.offset as usize);
        super::put(&mut bound.bytes, offset, &value)?;
    }
    Ok(bound)
}

/// The place of one argument.
struct Slot<'a> {
    target: Target,
    index: usize,
    /// `None` for a kernel with no metadata.
    parameter: Option<&'a code::Argument>,
    refuse: &'a dyn Fn(String) -> Error,
}

impl Slot<'_> {
    fn size(&self) -> Option<usize> {
        self.parameter.map(|parameter| parameter.size as usize)
    }

    fn name(&self) -> Option<&str> {
        self.parameter?.name.as_deref()
    }

    fn label(&self) -> String {
        format!("argument {}{}", self.index, self.name().map(|name| format!(" (`{name}`)")).unwrap_or_default())
    }

    fn refusal(&self, problem: &str) -> Error {
        (self.refuse)(format!("{}: {problem}", self.label()))
    }

    /// The bytes that the kernel gets. Adds the argument's LDS or output to `bound`.
    fn value(&self, device: &Device, argument: &Argument, bound: &mut Bound) -> Result<Vec<u8>, Error> {
        match (argument, self.parameter.map(|parameter| parameter.kind)) {
            (Argument::Lds(bytes), Some(ValueKind::DynamicSharedPointer) | None) => {
                let alignment = self.parameter.and_then(|parameter| parameter.pointee_alignment).unwrap_or(16).max(1);
                let start = bound.lds_bytes.checked_next_multiple_of(alignment).unwrap_or(u32::MAX);
                bound.lds_bytes = start.saturating_add(*bytes);
                Ok(start.to_le_bytes().to_vec())
            }
            (_, Some(ValueKind::DynamicSharedPointer)) => Err(self.refusal("this points to LDS; write `lds[BYTES]`")),
            (Argument::Lds(_), _) => Err(self.refusal("this is no `local` pointer; `--lds BYTES` gives dynamic LDS")),
            (Argument::Pointer(address), _) => Ok(address.to_le_bytes().to_vec()),
            (Argument::Sampler(sampler), Some(ValueKind::Sampler) | None) => {
                place_words(device, "sampler's descriptor", &sampler.encode())
            }
            (_, Some(ValueKind::Sampler)) => {
                Err(self.refusal("this is a sampler; write `sampler,linear,repeat` or the like"))
            }
            (Argument::Sampler(_), _) => {
                Err(self.refusal("this is no sampler; a HIP texture is `image2d,linear=in.npy`"))
            }
            (Argument::Image { options, content, save_to }, _) => {
                self.image(device, options, content, save_to.as_deref(), bound)
            }
            (Argument::Buffer { .. }, Some(ValueKind::Image)) => {
                Err(self.refusal("this is an image; write `image2d=in.npy` or the like"))
            }
            (Argument::Value(numbers), Some(ValueKind::GlobalBuffer)) if numbers[0].0.is_none() => {
                let forms = "a buffer (`in.npy`, `f32[1024]`), `null`, or `u64:ADDRESS` within a `--buffer`";
                Err(self.refusal(&format!("this is a pointer; write {forms}")))
            }
            (Argument::Value(numbers), _) => encode(numbers, self.parameter).map_err(|problem| self.refusal(&problem)),
            (Argument::Buffer { content, save_to }, _) => self.buffer(device, content, save_to.as_deref(), bound),
        }
    }

    fn image(
        &self,
        device: &Device,
        options: &ImageOptions,
        content: &Content,
        save_to: Option<&Path>,
        bound: &mut Bound,
    ) -> Result<Vec<u8>, Error> {
        let declared = self.parameter.filter(|parameter| parameter.kind == ValueKind::Image);
        if let Some(wanted) = declared.and_then(|it| it.type_name.as_deref()).filter(|name| !options.suits(name)) {
            return Err(self.refusal(&format!("this is an {wanted}, and was given an {}", options.name())));
        }
        let memory = &device.system.memory;
        let (header, packed) = make_buffer(content, |size| Ok(memory.allocate(size, Purpose::default())?))?;
        let description = options.describe(self.target, &header).map_err(|problem| self.refusal(&problem))?;
        let texels = memory.allocate(description.bytes(), self.purpose())?;
        let image = description.at(texels.address);
        copy_rows(&image, &texels, &packed, true);
        let object = [&description.object(texels.address)[..], &options.sampler.encode()].concat();
        let image = Some((image, texels));
        bound.outputs.extend(save_to.map(|path| Output { path: path.into(), header, allocation: packed, image }));
        place_words(device, "image's descriptor", &object)
    }

    fn purpose(&self) -> Purpose {
        let name = self.name().map(String::from);
        Purpose { name, argument: Some(self.index as u32), is_written: true, ..Purpose::default() }
    }

    fn buffer(
        &self,
        device: &Device,
        content: &Content,
        save_to: Option<&Path>,
        bound: &mut Bound,
    ) -> Result<Vec<u8>, Error> {
        let type_name = self.parameter.and_then(|parameter| parameter.type_name.as_deref()).unwrap_or_default();
        if self.size() == Some(8) && Element::from_source(type_name).is_some_and(Element::is_float) {
            return Err(self.refusal(&format!("this is a {type_name}, and no buffer")));
        }
        let purpose = self.purpose();
        let (header, allocation) = make_buffer(content, |size| Ok(device.system.memory.allocate(size, purpose)?))?;
        let given = if let Content::Zeros { element, .. } = content { Some(*element) } else { header.element() };
        if let Some((given, wanted)) = given.zip(type_name.strip_suffix('*').and_then(Element::from_source))
            && given.is_misread_as(wanted)
        {
            let label = self.label();
            let given = given.name();
            let wanted = wanted.name();
            device
                .system
                .note(format!("{label} points to {wanted}, and its buffer holds {given}; nothing was converted"));
        }
        // A structure that is passed by value is easiest to give as a file.
        let is_by_value = self.parameter.is_some_and(|parameter| parameter.kind == ValueKind::ByValue);
        match self.size() {
            None | Some(8) => {
                let address = allocation.address.to_le_bytes().to_vec();
                bound.outputs.extend(save_to.map(|path| Output { path: path.into(), header, allocation, image: None }));
                Ok(address)
            }
            Some(size @ 9..) if is_by_value && save_to.is_none() && size as u64 == allocation.size => {
                let mut value = vec![0; size];
                allocation.read(allocation.address, &mut value);
                Ok(value)
            }
            Some(size) => Err(self.refusal(&format!("this is a value of {size} bytes, and no buffer"))),
        }
    }
}

/// Gives the bytes of their address.
fn place_words(device: &Device, name: &str, words: &[u32]) -> Result<Vec<u8>, Error> {
    let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    Ok(super::place(&device.system.memory, name, &bytes)?.to_le_bytes().to_vec())
}

/// Several numbers are laid out as a C structure.
fn encode(numbers: &[(Option<Element>, String)], parameter: Option<&code::Argument>) -> Result<Vec<u8>, String> {
    let declared = parameter.and_then(|parameter| Element::from_source(parameter.type_name.as_ref()?));
    let size = parameter.map(|parameter| parameter.size as usize);
    // A vector of three has the size of four.
    let slots = if numbers.len() == 3 && size.is_some_and(|size| size % 3 != 0) { 4 } else { numbers.len() };
    let mut bytes = Vec::new();
    let mut alignment = 1;
    for (given, text) in numbers {
        let element = match (given.or(declared), size.map_or(4, |size| size / slots)) {
            (Some(element), _) => element,
            (None, bytes @ (1 | 2 | 4 | 8)) => {
                Element { kind: if integer(text).is_some() { Kind::Signed } else { Kind::Float }, bytes: bytes as u8 }
            }
            _ => {
                return Err(
                    "give each member with its type, as in `i32:1,f32:2.5`, or all the bytes as an .npy file".into()
                );
            }
        };
        alignment = alignment.max(element.bytes.into());
        bytes.resize(bytes.len().next_multiple_of(element.bytes.into()), 0);
        bytes.extend(element.encode(text)?);
    }
    let is_three_of_four = slots != numbers.len() && size == Some(bytes.len() / 3 * 4);
    bytes.resize(if is_three_of_four { bytes.len() / 3 * 4 } else { bytes.len().next_multiple_of(alignment) }, 0);
    Ok(bytes)
}

/// `allocate` is given the size in bytes.
pub(super) fn make_buffer(
    content: &Content,
    allocate: impl FnOnce(u64) -> Result<Arc<Allocation>, Error>,
) -> Result<(Header, Arc<Allocation>), Error> {
    match content {
        Content::File(path) => load(path, allocate),
        Content::Zeros { element, shape } => {
            let header = Header::new(*element, shape.clone());
            let allocation = allocate(header.data_bytes().unwrap_or(u64::MAX))?;
            Ok((header, allocation))
        }
    }
}

fn load(
    path: &Path,
    allocate: impl FnOnce(u64) -> Result<Arc<Allocation>, Error>,
) -> Result<(Header, Arc<Allocation>), Error> {
    let refuse = |problem: String| Error::in_file(path, problem);
    let mut file = File::open(path).map_err(|error| refuse(error.to_string()))?;
    let mut header = Header::read(&mut file).map_err(refuse)?;
    let length = file.metadata().ok().filter(|metadata| metadata.is_file()).map(|metadata| metadata.len());
    let rest = length.zip(file.stream_position().ok()).map(|(length, position)| length.saturating_sub(position));
    let size =
        header.data_bytes().or(rest).ok_or_else(|| refuse("an array of structures must be a regular file".into()))?;
    let cut_short = || refuse(format!("it is cut short: its header promises {size} bytes of data; save it again"));
    if rest.is_some_and(|rest| rest < size) {
        return Err(cut_short());
    }
    let allocation = allocate(size)?;
    // SAFETY: the allocation is new, so nothing else knows its address.
    unsafe {
        allocation.with_bytes(|bytes| {
            file.read_exact(bytes).map_err(|_| cut_short())?;
            header.normalise(bytes).map_err(refuse)
        })
    }?;
    Ok((header, allocation))
}

fn signature(kernel: &code::Kernel, parameters: &[code::Argument]) -> String {
    let parameters = parameters.iter().map(|parameter| {
        let what = match (parameter.kind, &parameter.type_name) {
            (ValueKind::DynamicSharedPointer, name) => format!("local {}", name.as_deref().unwrap_or("pointer")),
            (ValueKind::ByValue, Some(name)) if Element::from_source(name).is_none() => {
                format!("{name} of {} bytes", parameter.size)
            }
            (_, Some(name)) => name.clone(),
            (ValueKind::GlobalBuffer, None) => "pointer".into(),
            (_, None) => format!("{} bytes", parameter.size),
        };
        [Some(what), parameter.name.clone()].into_iter().flatten().collect::<Vec<_>>().join(" ")
    });
    let name = kernel.demangled_name();
    let parameters = parameters.collect::<Vec<_>>().join(", ");
    if name.contains('(') { format!("{name}, which takes ({parameters})") } else { format!("{name}({parameters})") }
}
