//! Why a card could not be read. Each message names the cause and the way out.

use std::io;
use std::path::{Path, PathBuf};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot open {}: only root may use the card's debug files. Run the same command under sudo", .0.display())]
    NotRoot(PathBuf),
    #[error(
        "the kernel withholds {}, as it does under lockdown (see /sys/kernel/security/lockdown). Turn Secure Boot \
         off and drop any lockdown= boot option, or read the kernel's own report: sudo dmesg | wavetrap waves -",
        .0.display()
    )]
    Lockdown(PathBuf),
    #[error(
        "the driver refuses {}, as it does in a virtual machine (SR-IOV) while the card is being reset. Try again in a \
         moment; sudo dmesg | wavetrap waves - says why it was reset",
        .0.display()
    )]
    Resetting(PathBuf),
    #[error("there is no graphics or compute ring to watch. Scan without --watch, or name one with --ring")]
    NothingToWatch,
    #[error(
        "no debugfs at {}. Mount it (sudo mount -t debugfs none /sys/kernel/debug) or name it with --debugfs",
        .0.display()
    )]
    NoDebugfs(PathBuf),
    #[error(
        "no amdgpu card under {}. Check that the driver is loaded (lspci -k) and, in a container, that the host's \
         debugfs is mounted. To read a saved dump: wavetrap waves FILE",
        .0.display()
    )]
    NoCard(PathBuf),
    #[error("there is no amdgpu card {wanted}. Choose one of: {found}")]
    NoSuchCard { wanted: String, found: String },
    #[error("there is no XCC {wanted}: this card has {count}, numbered from 0")]
    NoSuchXcc { wanted: u32, count: usize },
    #[error("this card has no ring `{wanted}`. {advice}")]
    NoSuchRing { wanted: String, advice: String },
    #[error("cannot scan this card: {0}. wavetrap knows gfx6 to gfx12; a newer release may know this chip")]
    UnknownChip(String),
    #[error("{}: {what}. Try again; if the card is being reset, sudo dmesg | wavetrap waves - says why", path.display())]
    BadReply { path: PathBuf, what: String },
    #[error("cannot use {}: {cause}. If the card is being reset, sudo dmesg | wavetrap waves - says why", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("cannot start the process that restores the card if wavetrap is killed: {0}. The card was not touched")]
    NoWatchdog(io::Error),
    #[error("could not resume the waves: {0}. To try again: sudo wavetrap waves --live --resume")]
    NotResumed(Box<Error>),
    #[error("could not let the graphics block sleep again: {0}. To try again: sudo wavetrap umr -go 1")]
    NotReleased(Box<Error>),
    #[error("the scan was interrupted")]
    Interrupted,
}

impl Error {
    pub(crate) fn from_io(path: &Path, cause: io::Error) -> Error {
        match cause.raw_os_error() {
            Some(libc::EACCES) => Error::NotRoot(path.into()),
            Some(libc::EPERM) => Error::Lockdown(path.into()),
            _ => Error::Io { path: path.into(), cause },
        }
    }
}
