//! Rewrites the command line where other tools allow what the argument parser cannot express.

use std::ffi::OsString;
use std::path::Path;

use crate::commands::debug;
use crate::installation::Installation;
use crate::values::is_negative_value;

/// The process's own, with the name of the program first.
pub fn command_line() -> Vec<OsString> {
    let Installation { name, arguments, .. } = Installation::current();
    let mut words: Vec<OsString> = [name].into_iter().chain(arguments).cloned().collect();
    // Through a link named `umr`, the whole line belongs to `wavetrap umr`.
    if words.first().is_some_and(|name| Path::new(name).file_name() == Some("umr".as_ref())) {
        words.insert(1, "umr".into());
        return words;
    }
    put_the_command_first(&mut words);
    if words.get(1).is_some_and(|command| command == "debug") {
        let mut rest = words.split_off(2);
        debug::name_the_subject(&mut rest);
        debug::accept_gdb_options(&mut rest);
        words.append(&mut rest);
    }
    protect_negative_values(&mut words);
    join_leak_check(&mut words);
    words
}

/// `--color` may stand before it.
fn put_the_command_first(words: &mut [OsString]) {
    let leading = match words.get(1).and_then(|word| word.to_str()).unwrap_or_default() {
        "--color" | "--colour" => 2,
        word => usize::from(word.starts_with("--color=") || word.starts_with("--colour=")),
    };
    if let Some(words) = words.get_mut(1..=leading + 1) {
        words.rotate_left(leading);
    }
}

/// `--leak-check full` has a value, and `--leak-check ./program` has none.
fn join_leak_check(words: &mut Vec<OsString>) {
    let at = words.iter().take_while(|word| *word != "--").position(|word| word == "--leak-check");
    if let Some(at) = at.filter(|at| words.get(at + 1).is_some_and(|value| value == "full" || value == "no")) {
        words[at] = format!("--leak-check={}", words.remove(at + 1).display()).into();
    }
}

/// clap takes `-1e-3`, `-inf`, `-0x10` and `-1,2` for options. With a space in front it does not.
fn protect_negative_values(words: &mut [OsString]) {
    if words.get(1).is_some_and(|command| command == "launch" || command == "debug") {
        for word in words.iter_mut().take_while(|word| *word != "--").skip_while(|word| *word != "launch") {
            if let Some(value) = word.to_str().filter(|word| is_negative_value(word)) {
                *word = format!(" {value}").into();
            }
        }
    }
}
