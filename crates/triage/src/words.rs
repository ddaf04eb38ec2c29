//! Phrases that verdicts and views share.

use wavetrap_code::{is_library_source, short_name};
use wavetrap_model::{Frame, Location};

pub fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// The shortest name by which a user finds a location: `scan.hip:57 in scan`, `scan+0x40` or the PC. In a
/// library's code, such as HIP's `assert` or `atomicAdd`, that is the place of the user's own call.
pub fn place(location: &Location) -> String {
    let is_users = |file: &Option<String>| file.as_deref().is_some_and(|file| !is_library_source(file));
    let caller = location.frames.iter().find(|frame| is_users(&frame.file) && frame.line.is_some());
    let is_in_library = match (&location.file, &location.function) {
        (None, Some(function)) => function.starts_with("__"),
        (file, _) => file.is_some() && !is_users(file),
    };
    match caller.filter(|_| is_in_library).cloned() {
        Some(Frame { file, line, function, .. }) => {
            own_place(&Location { file, line, function, ..Location::default() })
        }
        None => own_place(location),
    }
}

fn own_place(location: &Location) -> String {
    let function = location.function.as_deref().or(location.symbol.as_deref()).map(short_name);
    match (&location.file, location.line, function, location.offset, location.pc) {
        (Some(file), Some(line), Some(function), ..) => format!("{}:{line} in {function}", file_name(file)),
        (Some(file), Some(line), None, ..) => format!("{}:{line}", file_name(file)),
        (_, _, Some(function), Some(offset), _) => {
            format!("{}+{offset:#x}", location.symbol.as_deref().map_or(function, short_name))
        }
        (_, _, Some(function), None, Some(pc)) => format!("{pc} in {function}"),
        (_, _, Some(function), ..) => function.into_owned(),
        (.., Some(pc)) => pc.to_string(),
        _ => "an unknown place".into(),
    }
}
