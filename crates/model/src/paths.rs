//! Source paths in a form that means the same in every checkout of a project.

use std::path::{Component, Path, PathBuf};

/// `file` as seen from `directory`, such as `./src/a.hip` or `../src/a.hip`. A file that shares only the root with
/// the directory, as a system's header does, keeps its absolute path.
pub fn portable_path(file: &str, directory: &str) -> String {
    let directory = Path::new(directory);
    let file = without_dots(&directory.join(file));
    let shared = file.components().zip(directory.components()).take_while(|(a, b)| a == b).count();
    if shared <= 1 {
        return file.display().to_string();
    }
    let rest: PathBuf = file.components().skip(shared).collect();
    match directory.components().count() - shared {
        0 => format!("./{}", rest.display()),
        levels => format!("{}{}", "../".repeat(levels), rest.display()),
    }
}

/// Resolves `.` and `..` by the text alone, since the file may be on another machine.
pub fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if plain.file_name().is_some() => _ = plain.pop(),
            _ => plain.push(component),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::portable_path;

    #[test]
    fn a_path_is_relative_unless_it_shares_only_the_root() {
        assert_eq!(portable_path("/p/src/a.hip", "/p"), "./src/a.hip");
        assert_eq!(portable_path("/p/build/../src/a.hip", "/p/build"), "../src/a.hip");
        assert_eq!(portable_path("./a.hip", "/p"), "./a.hip");
        assert_eq!(portable_path("/usr/include/a.h", "/p"), "/usr/include/a.h");
    }
}
