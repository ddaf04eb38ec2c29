//! The kernel's command rings, and the user's choice among them.

use std::str::FromStr;

use wavetrap_model::Queue;

use crate::memory::ReadWords;
use crate::pm4::{self, IndirectBuffer, ShaderSearch};
use crate::{Card, Error, Result};

/// The largest ring that we read, in words. The driver's hold a few thousand.
const MOST_WORDS: usize = 1 << 18;

/// The command processor reads ahead, so the running job's call may lie this many words behind the read pointer.
const LOOK_BACK: usize = 512;

/// Where to look for the shaders that the waves run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Commands {
    /// Every graphics and compute ring.
    #[default]
    AllRings,
    Ring(String),
    Buffer(IndirectBuffer),
    None,
}

impl FromStr for Commands {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        match text {
            "all" => Ok(Commands::AllRings),
            // A user-mode queue has no ring in debugfs.
            "none" | "uq" => Ok(Commands::None),
            _ if text.contains('@') => text.parse().map(Commands::Buffer),
            _ => Ok(Commands::Ring(text.into())),
        }
    }
}

impl Commands {
    /// Finds the shaders that these commands bind. Of an idle ring, only jobs under one of `vmids` are read.
    pub fn search(&self, card: &Card, memory: &mut impl ReadWords, vmids: &[u32]) -> Result<ShaderSearch> {
        let mut search = ShaderSearch::new(card.chip.family);
        if let Commands::Buffer(buffer) = self {
            search.follow_buffer(memory, *buffer);
            search.problems.append(&mut search.unreadable);
        }
        for name in self.rings(card)? {
            match recent_calls(card, name) {
                Ok((calls, is_busy)) => (calls.into_iter().filter(|call| is_busy || vmids.contains(&call.vmid)))
                    .for_each(|call| search.follow_buffer(memory, call)),
                Err(cause) => search.problems.push(cause.to_string()),
            }
        }
        Ok(search)
    }

    /// The names of the rings to read.
    pub(crate) fn rings<'a>(&self, card: &'a Card) -> Result<Vec<&'a str>> {
        let holds_pm4 = |name: &&str| name.starts_with("gfx") || name.starts_with("comp");
        let all: Vec<&str> = card.rings.iter().map(String::as_str).filter(holds_pm4).collect();
        let wanted = match self {
            Commands::AllRings => return Ok(all),
            Commands::Ring(name) => name,
            Commands::Buffer(_) | Commands::None => return Ok(Vec::new()),
        };
        if let Some(name) = all.iter().find(|name| *name == wanted) {
            return Ok(vec![name]);
        }
        let kind = if wanted.starts_with("comp") { "comp" } else { "gfx" };
        let chip = card.chip.family;
        let advice = match all.iter().find(|name| name.starts_with(kind)).or(all.first()) {
            Some(likely) => format!(
                "Ring names differ between generations: on {chip}, try `{likely}`. Its graphics and compute rings are {}",
                all.join(", ")
            ),
            None => "It has no graphics or compute ring: give the ring `none`".into(),
        };
        Err(Error::NoSuchRing { wanted: wanted.clone(), advice })
    }
}

/// A ring's pointers.
pub(crate) fn queue(card: &Card, name: &str) -> Result<Queue> {
    let head = card.ring_file(name, 3)?;
    let [read_pointer, write_pointer] = [head[0], head[1]].map(|pointer| Some(pointer.into()));
    Ok(Queue { name: name.into(), read_pointer, write_pointer, aql: Some(false), ..Queue::default() })
}

/// The calls of indirect buffers from just behind the read pointer to the write pointer, and whether any words are
/// still to be fetched. Calls are picked out by their header, because nothing says where a packet starts there.
fn recent_calls(card: &Card, name: &str) -> Result<(Vec<IndirectBuffer>, bool)> {
    let file = card.ring_file(name, 3 + MOST_WORDS)?;
    let (head, ring) = file.split_at(3);
    let size = ring.len().max(1);
    let [read, write] = [head[0], head[1]].map(|pointer| pointer as usize % size);
    let pending = (write + size - read) % size;
    let behind = LOOK_BACK.min(size - pending);
    let words: Vec<u32> = ring.iter().cycle().skip(read + size - behind).take(behind + pending).copied().collect();
    Ok((words.windows(4).filter_map(pm4::call_in_ring).collect(), pending > 0))
}
