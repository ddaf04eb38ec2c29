//! newlib's string functions read aligned words, up to the one that holds the string's end.

use wavetrap_code::Compiler;
use wavetrap_machine::{Access, At};

use crate::context::Context;
use crate::policy::Rule;

/// Whether the rest of such a word is to be ignored. Ask only about a load that would otherwise be at fault.
pub fn excuses(context: &Context, at: At, access: &Access) -> bool {
    let program = &context.dispatch.kernel.program;
    let is_in_string_function = || {
        let function = program.code.symbol_at(at.site.pc.wrapping_sub(program.base));
        function.is_some_and(|function| FUNCTIONS.contains(&function.name.as_str()))
    };
    let applies = context.compiler == Compiler::Gcc && access.bytes == 8 && is_in_string_function();
    if applies {
        context.excuse(Rule::StringWords);
    }
    applies
}

const FUNCTIONS: [&str; 13] = [
    "memccpy",
    "memchr",
    "rawmemchr",
    "stpcpy",
    "stpncpy",
    "strcat",
    "strchr",
    "strcmp",
    "strcpy",
    "strlen",
    "strncat",
    "strncmp",
    "strncpy",
];
