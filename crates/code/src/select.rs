//! Chooses among the code objects of a file: by target, then by kernel.

use wavetrap_isa::TargetId;

use crate::{CodeObject, Error, Image, Kernel, find_images, kernel};

impl Error {
    /// Says why `file`, in which [`find_images`] found nothing, has no code objects.
    pub fn no_gpu_code(file: &[u8]) -> Error {
        let has = |text: &[u8]| memchr::memmem::find(file, text).is_some();
        let start = &file[..file.len().min(512)];
        Error::NoGpuCode(if file.is_empty() {
            "the file is empty"
        } else if has(b"spirv64-amd-amdhsa") {
            "the device code is SPIR-V, which HIP compiles when it runs; build it for a chip, as with --offload-arch=gfx942"
        } else if has(b"BC\xc0\xde") && has(b"amdgcn") {
            "the device code is LLVM bitcode; link it to machine code first (no -emit-llvm, or finish a -fgpu-rdc build)"
        } else if file.starts_with(b"\x7fELF") && file.len() < 64 {
            "the file is cut short inside its ELF header; copy or build it again"
        } else if file.starts_with(b"\x7fELF") || file.starts_with(b"!<arch>") || file.starts_with(b"MZ") {
            "this is host code with no device code inside; build it with --offload-arch or -foffload"
        } else if !start.contains(&0) && start.utf8_chunks().all(|chunk| chunk.invalid().len() < 4) {
            "this looks like text; compile it first, and give the code object (.hsaco), executable or library"
        } else {
            "give a code object (.hsaco), an offload bundle, or an executable or library with device code"
        })
    }
}

/// The images for one target, and the first damage met on the way.
fn choose(file: &[u8], mut wanted: Option<TargetId>) -> Result<(Vec<Image<'_>>, Option<Error>), Error> {
    let mut chosen = Vec::new();
    let mut present = Vec::new();
    let mut damage = None;
    for image in find_images(file) {
        match image {
            Ok(image) => {
                wanted = wanted.or(image.target.map(TargetId::from));
                if wanted.zip(image.id()).is_some_and(|(chip, code)| chip.accepts(code)) {
                    chosen.push(image);
                } else if !present.contains(&image.target_id) {
                    present.push(image.target_id);
                }
            }
            Err(error) => damage = damage.or(Some(error)),
        }
    }
    // One variant is enough: code for the very chip before generic code, then the first set of features.
    let own = chosen.iter().find(|image| image.target == wanted.map(|chip| chip.target));
    let Some(best) = own.or(chosen.first()).and_then(Image::id) else {
        return Err(match (damage, wanted) {
            (Some(damage), _) => damage,
            _ if present.is_empty() => Error::no_gpu_code(file),
            (None, Some(wanted)) => Error::MissingTarget { wanted, present },
            (None, None) => Error::UnsupportedTarget(present.join(", ")),
        });
    };
    chosen.retain(|image| image.id().is_some_and(|code| code.target == best.target && best.accepts(code)));
    Ok((chosen, damage))
}

fn parse_for(image: &Image, chip: Option<TargetId>) -> Result<CodeObject, Error> {
    let code = image.parse()?;
    Ok(match chip {
        Some(chip) => code.on_chip(chip),
        None => code,
    })
}

/// Every readable code object in `file` for `target`, or for the first supported target in it. Never empty.
///
/// A program has one code object for each of its source files.
pub fn load_all(file: &[u8], target: Option<TargetId>) -> Result<Vec<CodeObject>, Error> {
    let parsed: Vec<_> = choose(file, target)?.0.iter().map(|image| parse_for(image, target)).collect();
    if parsed.iter().any(Result::is_ok) {
        Ok(parsed.into_iter().flatten().collect())
    } else {
        parsed.into_iter().collect()
    }
}

/// The first code object in `file` for `target`, or for the first supported target in it.
pub fn load(file: &[u8], target: Option<TargetId>) -> Result<CodeObject, Error> {
    parse_for(&choose(file, target)?.0[0], target)
}

/// The code object that holds the kernel `name`, and the kernel's index in [`CodeObject::kernels`].
///
/// The name is read as by [`CodeObject::find_kernel`], across all of the file's objects for the target.
pub fn load_kernel(file: &[u8], target: Option<TargetId>, name: &str) -> Result<(CodeObject, usize), Error> {
    let (images, mut damage) = choose(file, target)?;
    let mut kernels: Vec<(&Image, usize, Kernel)> = Vec::new();
    for image in &images {
        match image.kernels() {
            Ok(found) => kernels.extend(found.into_iter().enumerate().map(|(index, kernel)| (image, index, kernel))),
            Err(error) => damage = damage.or(Some(error)),
        }
    }
    match (kernel::find(&kernels.iter().map(|(.., kernel)| kernel).collect::<Vec<_>>(), name), damage) {
        (Ok(found), _) => Ok((parse_for(kernels[found].0, target)?, kernels[found].1)),
        (Err(Error::UnknownKernel { total: 0, .. }), Some(damage)) => Err(damage),
        (Err(error), _) => Err(error),
    }
}
