//! Which checks run: the value of `--check`.

use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    Bounds,
    Races,
    Waits,
    Uninit,
    Barriers,
    Hangs,
}

impl Check {
    pub const ALL: [Check; 6] =
        [Check::Bounds, Check::Races, Check::Waits, Check::Uninit, Check::Barriers, Check::Hangs];

    pub fn name(self) -> &'static str {
        match self {
            Check::Bounds => "bounds",
            Check::Races => "races",
            Check::Waits => "waits",
            Check::Uninit => "uninit",
            Check::Barriers => "barriers",
            Check::Hangs => "hangs",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checks(u8);

impl Checks {
    pub const NONE: Checks = Checks(0);
    pub const ALL: Checks = Checks((1 << Check::ALL.len()) - 1);

    pub fn has(self, check: Check) -> bool {
        self.0 >> check as u8 & 1 != 0
    }

    pub fn only(self, check: Check) -> Checks {
        Checks(self.0 & 1 << check as u8)
    }

    pub fn names(self) -> Vec<String> {
        Check::ALL.into_iter().filter(|&check| self.has(check)).map(|check| check.name().into()).collect()
    }
}

impl FromStr for Checks {
    type Err = String;

    fn from_str(list: &str) -> Result<Checks, String> {
        list.split(',').map(str::trim).try_fold(Checks::NONE, |checks, name| match name {
            "all" => Ok(Checks::ALL),
            "none" => Ok(checks),
            _ => match Check::ALL.into_iter().find(|check| check.name() == name) {
                Some(check) => Ok(Checks(checks.0 | 1 << check as u8)),
                None => {
                    Err(format!("`{name}` is no check; use all, none, or some of {}", Checks::ALL.names().join(", ")))
                }
            },
        })
    }
}
