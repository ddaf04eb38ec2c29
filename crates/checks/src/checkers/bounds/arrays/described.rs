//! Keeps the variables that have been read from code objects.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use wavetrap_analysis::references;
use wavetrap_code::Compiler;
use wavetrap_code::variables::Variables;

use crate::context::Context;

/// The DWARF's entries can take megabytes, and a program may load and unload code objects without end.
const KEPT_OBJECTS: usize = 8;

/// Those that were asked about last, each with the id of its image.
#[derive(Default)]
struct Described(Mutex<VecDeque<(u64, Arc<Variables>)>>);

/// `None` for code whose variables cannot be placed: GCC's, and any that was built without `-g`.
pub fn variables(context: &Context) -> Option<Arc<Variables>> {
    let program = &context.dispatch.kernel.program;
    let mut kept = context.ledger.extras.get_or_default::<Described>().0.lock();
    if let Some((_, known)) = kept.iter().find(|(image, _)| *image == program.image.id) {
        return Some(known.clone());
    } else if context.spares_huge_code()
        || context.compiler == Compiler::Gcc
        || program.code.debug_section(".debug_abbrev").ok()?.is_empty()
    {
        return None;
    }
    let variables = Arc::new(Variables::new(program.code.clone(), references));
    kept.truncate(KEPT_OBJECTS - 1);
    kept.push_front((program.image.id, variables.clone()));
    Some(variables)
}
