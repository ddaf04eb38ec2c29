//! Reads memory as a wave sees it at this moment of the history.

use std::sync::Arc;

use parking_lot::Mutex;
use wavetrap_machine::{Allocation, Group, Memory, Wave};

use super::host_view::HostView;
use crate::expression::Loader;
use crate::space::Space;

pub(super) struct Reader<'a> {
    memory: &'a Memory,
    view: Option<&'a Arc<Mutex<HostView>>>,
    wave: Option<(&'a Group, &'a Wave)>,
    recent: &'a mut Recent,
}

/// The last few allocations that were read, which spare a search.
#[derive(Default)]
pub(super) struct Recent([Option<Arc<Allocation>>; 4]);

/// The device's address for one in a wave's private memory.
#[inline(always)]
pub(super) fn scratch_address(wave: &Wave, offset: u64, bytes: u64) -> Option<u64> {
    let scratch = wave.scratch.as_ref()?;
    scratch.address.checked_add(offset).filter(|&address| scratch.contains(address, bytes))
}

impl<'a> Reader<'a> {
    /// The view is needed only where a program's host runs.
    pub fn new(
        memory: &'a Memory,
        view: Option<&'a Arc<Mutex<HostView>>>,
        wave: Option<(&'a Group, &'a Wave)>,
        recent: &'a mut Recent,
    ) -> Self {
        Reader { memory, view, wave, recent }
    }
}

impl Loader for Reader<'_> {
    #[inline(always)]
    fn read(&mut self, space: Space, address: u64, out: &mut [u8]) -> Option<()> {
        let bytes = out.len() as u64;
        let (allocation, address) = match space {
            Space::Local => {
                out.copy_from_slice(self.wave?.0.lds.get(address as usize..)?.get(..out.len())?);
                return Some(());
            }
            Space::Private | Space::PrivateWave => {
                let (_, wave) = self.wave?;
                (wave.scratch.as_ref()?, scratch_address(wave, address, bytes)?)
            }
            Space::Global => {
                // Lent memory can overlap, and the view knows it by the allocation that a search gives.
                let is_sure = |it: &Allocation| !(it.is_freed() || it.is_lent() && self.view.is_some());
                let fits = |it: &Arc<Allocation>| it.contains(address, bytes) && is_sure(it);
                let recent = &mut self.recent.0;
                let known = recent.iter().position(|it| it.as_ref().is_some_and(fits));
                if known.is_none() {
                    recent.rotate_right(1);
                    recent[0] = self.memory.find(address);
                }
                (recent[known.unwrap_or(0)].as_ref()?, address)
            }
        };
        allocation.read(address, out)?;
        if let Some(view) = self.view.filter(|_| allocation.is_host_visible()) {
            view.lock().overlay(allocation, address, out);
        }
        Some(())
    }
}
