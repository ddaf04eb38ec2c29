//! The GPUs of the emulated machine. The session keeps this in a file, since a process may look at the machine's
//! topology without ever calling the runtime.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use serde::{Deserialize, Serialize};

use crate::protocol::SOCKET_VARIABLE;

pub const MOST_GPUS: u8 = 8;
const FILE_NAME: &str = "machine.json";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Machine {
    pub gpus: u8,
    /// `None` lets each process choose from the code that it has.
    pub target: Option<String>,
}

impl Machine {
    /// Outside a session there is one GPU.
    pub fn of_session() -> Machine {
        let saved = session_folder().and_then(|folder| fs::read(folder.join(FILE_NAME)).ok());
        let machine = saved.and_then(|bytes| serde_json::from_slice::<Machine>(&bytes).ok());
        machine.filter(|machine| (1..=MOST_GPUS).contains(&machine.gpus)).unwrap_or(Machine { gpus: 1, target: None })
    }

    pub(crate) fn save(&self, folder: &Path) -> io::Result<()> {
        fs::write(folder.join(FILE_NAME), serde_json::to_vec(self)?)
    }
}

/// The private folder of the session that this process is in.
pub fn session_folder() -> Option<PathBuf> {
    Some(Path::new(&env::var_os(SOCKET_VARIABLE)?).parent()?.into())
}
