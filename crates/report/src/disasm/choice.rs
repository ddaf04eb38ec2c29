//! Which part of a file a listing shows, and which it leaves out.

use wavetrap_code::{CodeObject, Error, bare_name, find_images, has_tag_of, load_kernel};
use wavetrap_isa::TargetId;

use super::ListedFunction;

/// Keeps the kernel or the functions of that name, among those of `file` for `target`.
pub fn keep_named(
    functions: &mut Vec<ListedFunction>,
    file: &[u8],
    target: Option<TargetId>,
    name: &str,
) -> Result<(), Error> {
    // Any function can be shown, but kernels have more spellings, and a better error.
    match load_kernel(file, target, name) {
        Ok((object, index)) => {
            let entry = object.kernels()[index].entry_address;
            functions.retain(|function| function.address == entry && function.object.bytes() == object.bytes());
            Ok(())
        }
        Err(error) => {
            let is_named = |symbol: &str| symbol == name || bare_name(symbol) == name || has_tag_of(name, symbol);
            functions.retain(|function| is_named(function.name));
            if functions.is_empty() { Err(error) } else { Ok(()) }
        }
    }
}

/// What is wrong with the parts of `file` that cannot be shown, and the ids of its other targets.
pub fn left_out(file: &[u8], shown: &[CodeObject]) -> (Vec<Error>, Vec<String>) {
    let mut damage = Vec::new();
    let mut others = Vec::new();
    for image in find_images(file) {
        match image {
            Ok(image) if shown.iter().any(|object| object.bytes() == image.bytes()) => {}
            Ok(image) if image.target == shown.first().map(CodeObject::target) => damage.extend(image.parse().err()),
            Ok(image) => others.extend((!others.contains(&image.target_id)).then_some(image.target_id)),
            Err(error) => damage.push(error),
        }
    }
    (damage, others)
}
