//! Which checks run: the value of `--check`, and `--strict`.

use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    Bounds,
    Races,
    Waits,
    Uninit,
    Barriers,
    Hangs,
    /// Every access past LDS, also a read whose value is thrown away.
    LdsOverreads,
    /// Races that cannot have changed a result in this run.
    HarmlessRaces,
    /// A result computed from unwritten values, as soon as it is stored to global memory.
    UninitStores,
}

impl Check {
    const DEFAULT: [Check; 6] =
        [Check::Bounds, Check::Races, Check::Waits, Check::Uninit, Check::Barriers, Check::Hangs];
    /// Legal code can trip these.
    const STRICT: [Check; 3] = [Check::LdsOverreads, Check::HarmlessRaces, Check::UninitStores];

    fn every() -> impl Iterator<Item = Check> {
        Check::DEFAULT.into_iter().chain(Check::STRICT)
    }

    pub fn name(self) -> &'static str {
        match self {
            Check::Bounds => "bounds",
            Check::Races => "races",
            Check::Waits => "waits",
            Check::Uninit => "uninit",
            Check::Barriers => "barriers",
            Check::Hangs => "hangs",
            Check::LdsOverreads => "lds-overreads",
            Check::HarmlessRaces => "harmless-races",
            Check::UninitStores => "uninit-stores",
        }
    }

    /// The default check that a strict one sharpens, and cannot run without.
    fn base(self) -> Check {
        match self {
            Check::LdsOverreads => Check::Bounds,
            Check::HarmlessRaces => Check::Races,
            Check::UninitStores => Check::Uninit,
            default => default,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checks(u16);

impl Checks {
    pub const NONE: Checks = Checks(0);
    /// What `all` stands for. The strict checks are not among them.
    pub const ALL: Checks = Checks((1 << Check::DEFAULT.len()) - 1);

    pub fn has(self, check: Check) -> bool {
        self.0 >> check as u8 & 1 != 0
    }

    pub fn only(self, check: Check) -> Checks {
        Checks(self.0 & 1 << check as u8)
    }

    pub fn with(self, check: Check) -> Checks {
        Checks(self.0 | 1 << check as u8 | 1 << check.base() as u8)
    }

    /// Adds the strict forms of the checks that are on.
    pub fn strict(self) -> Checks {
        Check::STRICT.into_iter().filter(|check| self.has(check.base())).fold(self, Checks::with)
    }

    pub fn names(self) -> Vec<String> {
        Check::every().filter(|&check| self.has(check)).map(|check| check.name().into()).collect()
    }
}

impl FromStr for Checks {
    type Err = String;

    fn from_str(list: &str) -> Result<Checks, String> {
        list.split(',').map(str::trim).try_fold(Checks::NONE, |checks, name| match name {
            "all" => Ok(Checks(checks.0 | Checks::ALL.0)),
            "none" => Ok(checks),
            _ => Check::every().find(|check| check.name() == name).map(|check| checks.with(check)).ok_or_else(|| {
                format!("`{name}` is no check; use all, none, or some of {}", Checks::ALL.strict().names().join(", "))
            }),
        })
    }
}
