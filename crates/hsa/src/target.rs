//! Chooses the chip that a process sees, from the GPU code that it has.
//!
//! The first file with code (the executable, then its libraries, then the files on its command line, as for `gcn-run`)
//! gives the candidates. Of those, one that the other libraries have code for too is taken. A program's own first target
//! is likely the one that its author means. A library's is merely the oldest, so there a current chip goes first.

use std::path::{Path, PathBuf};

use wavetrap_isa::{Target, TargetId};
use wavetrap_run::Message;
use wavetrap_run::client::messages;

use crate::host_heap::is_xnack_asked_for;
use crate::process::{has_gcc_plugin, loaded_libraries, name_starts};

/// Large libraries of every HIP or OpenMP process, which have no kernels to offer.
const WITHOUT_KERNELS: [&str; 8] =
    ["libc.so", "libm.so", "libstdc++", "libLLVM", "libclang", "libamd_comgr", "libhsa", "libicu"];
/// The chips that AMD's libraries serve best, the most widely used first.
const CURRENT_CHIPS: [&str; 6] = ["gfx942", "gfx90a", "gfx950", "gfx1100", "gfx1201", "gfx1030"];

/// A file that has GPU code.
struct Carrier {
    name: String,
    is_library: bool,
    target_ids: Vec<String>,
}

impl Carrier {
    fn read(path: &Path, is_library: bool) -> Option<Carrier> {
        if !path.is_file() || WITHOUT_KERNELS.iter().any(|start| name_starts(path, start)) {
            return None;
        }
        let target_ids = wavetrap_code::installed_target_ids(path).ok()?;
        let name = path.canonicalize().ok()?.file_name()?.to_string_lossy().into_owned();
        (!target_ids.is_empty()).then_some(Carrier { name, is_library, target_ids })
    }

    fn known_ids(&self) -> impl Iterator<Item = TargetId> {
        self.target_ids.iter().filter_map(|id| id.parse().ok())
    }

    fn serves(&self, chip: TargetId) -> bool {
        self.known_ids().any(|code| chip.accepts(code))
    }
}

fn carriers() -> Vec<Carrier> {
    let executable = Carrier::read(Path::new("/proc/self/exe"), false);
    let libraries = loaded_libraries().into_iter().filter_map(|path| Carrier::read(&path, true));
    let loaded: Vec<_> = executable.into_iter().chain(libraries).collect();
    if !loaded.is_empty() {
        return loaded;
    }
    std::env::args_os().skip(1).filter_map(|word| Carrier::read(&PathBuf::from(word), false)).collect()
}

/// The result leaves no feature open. Unless the chip is `wanted`, the user is told which it is.
pub fn choose(wanted: Option<&str>) -> TargetId {
    let wanted = wanted.and_then(|id| id.parse().ok()).map(real_chip);
    let carriers = carriers();
    let with_xnack = is_xnack_asked_for();
    let (chip, reason) = match (best(&carriers, wanted, with_xnack), carriers.first()) {
        (Some(chip), Some(first)) => (chip, format!("for the code in {}", first.name)),
        (_, first) => {
            first.inspect(|first| warn_of_missing_code(first, wanted));
            (
                settled(wanted.unwrap_or_else(default_chip), with_xnack),
                "since no code for a known chip is loaded yet".into(),
            )
        }
    };
    if wanted.is_none() {
        messages::send(Message::Chose { chip: chip.to_string(), reason });
    }
    chip
}

/// The same without a word, for a process that only looks at the machine.
pub fn foresee(wanted: Option<&str>) -> TargetId {
    let wanted = wanted.and_then(|id| id.parse().ok()).map(real_chip);
    wanted.or_else(|| best(&carriers(), None, is_xnack_asked_for())).unwrap_or_else(default_chip)
}

fn warn_of_missing_code(carrier: &Carrier, wanted: Option<TargetId>) {
    let present = carrier.target_ids.join(", ");
    let all: Vec<_> = Target::all().map(Target::name).collect();
    messages::show(Message::NoCode(match wanted {
        Some(wanted) => format!("the program has no code for {wanted}, only for {present}; change --target"),
        None => format!("the program has code only for {present}; build it for one of {}", all.join(", ")),
    }));
}

/// Every HIP accepts gfx90a, and GCC 12 does not.
fn default_chip() -> TargetId {
    let name = if has_gcc_plugin() { "gfx900" } else { "gfx90a" };
    name.parse().expect("both are targets")
}

/// A generic target stands for the main chip of its family.
fn real_chip(id: TargetId) -> TargetId {
    let main = Target::all().find(|chip| id.target.is_generic() && chip.isa() == id.target.isa());
    TargetId { target: main.unwrap_or(id.target), ..id }
}

/// Leaves no feature open.
fn settled(chip: TargetId, with_xnack: bool) -> TargetId {
    chip.or(TargetId { xnack: Some(with_xnack), ..chip }).or_usual()
}

fn best(carriers: &[Carrier], wanted: Option<TargetId>, with_xnack: bool) -> Option<TargetId> {
    let first = carriers.first()?;
    let built_for = carriers.iter().flat_map(Carrier::known_ids);
    let candidates: Vec<_> = match wanted {
        // The code settles the features that the user has left open.
        Some(wanted) => {
            let variants = built_for.filter(|&code| wanted.accepts(code)).map(|code| wanted.or(code));
            std::iter::once(wanted).chain(variants).collect()
        }
        None => built_for.map(real_chip).collect(),
    };
    let drawbacks = |chip: &TargetId| {
        let unserved = carriers.iter().filter(|carrier| !carrier.serves(*chip)).count();
        let rank = CURRENT_CHIPS.iter().position(|&name| first.is_library && name == chip.target.name());
        (unserved, (chip.xnack == Some(true)) != with_xnack, rank.unwrap_or(CURRENT_CHIPS.len()))
    };
    candidates
        .into_iter()
        .map(|chip| settled(chip, with_xnack))
        .filter(|&chip| first.serves(chip))
        .min_by_key(drawbacks)
}

#[cfg(test)]
mod tests {
    use super::Carrier;

    const LIBRARY: &str = "gfx803 gfx900:xnack- gfx1030 gfx90a:xnack+ gfx90a:xnack-";

    /// An empty `executable` has no code.
    fn best(executable: &str, libraries: &[&str], wanted: Option<&str>) -> Option<String> {
        let carrier = |ids: &str, is_library| Carrier {
            name: String::new(),
            is_library,
            target_ids: ids.split(' ').map(String::from).collect(),
        };
        let own = (!executable.is_empty()).then(|| carrier(executable, false));
        let carriers: Vec<_> = own.into_iter().chain(libraries.iter().map(|ids| carrier(ids, true))).collect();
        super::best(&carriers, wanted.map(|id| id.parse().unwrap()), false).map(|chip| chip.to_string())
    }

    #[test]
    fn the_chip_suits_the_executable_and_its_libraries() {
        assert_eq!(best("gfx900 gfx90a", &[LIBRARY], None).unwrap(), "gfx900:xnack-");
        assert_eq!(best("gfx700 gfx942 gfx1030", &[LIBRARY], None).unwrap(), "gfx1030");
        assert_eq!(best("gfx90a:xnack+", &[LIBRARY], Some("gfx90a")).unwrap(), "gfx90a:sramecc+:xnack+");
        assert_eq!(best("", &[LIBRARY], Some("gfx90a")).unwrap(), "gfx90a:sramecc+:xnack-");
        assert_eq!(best("gfx11-generic", &[], None).unwrap(), "gfx1100");
        assert_eq!(best("gfx11-generic", &[], Some("gfx1102")).unwrap(), "gfx1102");
        assert_eq!(best("gfx900", &[LIBRARY], Some("gfx1030")), None);
        assert_eq!(best("gfx700", &[], None), None);
    }

    #[test]
    fn a_host_with_no_code_gets_a_current_chip_that_its_libraries_serve() {
        assert_eq!(best("", &[LIBRARY], None).unwrap(), "gfx90a:sramecc+:xnack-");
        assert_eq!(best("", &["gfx1010 gfx942 gfx1100", "gfx1010 gfx1100"], None).unwrap(), "gfx1100");
        assert_eq!(best("", &["gfx1010 gfx803"], None).unwrap(), "gfx1010:xnack-");
    }

    #[test]
    fn the_features_that_are_asked_for_hold() {
        assert_eq!(best("gfx906", &[], Some("gfx906:sramecc-")).unwrap(), "gfx906:sramecc-:xnack-");
        assert_eq!(best("", &[LIBRARY], Some("gfx90a:xnack+")).unwrap(), "gfx90a:sramecc+:xnack+");
        assert_eq!(best("gfx906:sramecc+", &[], Some("gfx906:sramecc-")), None);
    }
}
