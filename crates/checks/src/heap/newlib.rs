//! The heap of GCC's code, which has `calloc` and `realloc` too. What its libraries allocate is left to newlib.

use wavetrap_machine::{At, Group, Site, Wave};
use wavetrap_model::Location;

use super::entries::{Convention, Service};
use super::{StandIn, blocks};
use crate::checkers::{Check, uninit};
use crate::pieces::Pieces;
use crate::policy::Rule;
use crate::runs::Run;

impl StandIn {
    /// For `calloc` and `realloc`: clears a new block's first bytes, or copies those of an old one.
    fn fill(&self, block: u64, bytes: u64, old_block: Option<u64>) -> Option<()> {
        let context = &self.shared.context;
        let memory = &context.findings.locator.memory;
        let side = |start: u64| Some((memory.find(start)?, Run { start, end: start + bytes }));
        let target = side(block)?;
        let source = old_block.and_then(side);
        // Fresh memory holds zeros, and so a large block need not be touched. A small one may have been overrun.
        if source.is_some() || bytes < blocks::LARGE {
            let mut content = vec![0; bytes as usize];
            source.iter().try_for_each(|(chunk, run)| chunk.read(run.start, &mut content))?;
            target.0.write(block, &content)?;
        }
        if !self.is_replay() && context.device_checks.contains(&Check::Uninit.name()) {
            uninit::copy(&context.findings, &context.ledger.shadows, Some(&target), source.as_ref());
        }
        Some(())
    }

    /// Gives the result of a wave's call. `None` leaves the call to the library.
    pub(super) fn serve_gcc(
        &mut self,
        wave: &Wave,
        group: &Group,
        site: &Site,
        service: Service,
        time: Option<u64>,
    ) -> Option<u64> {
        let [first, second] = [0, 1].map(|index| Convention::Gcc.argument(wave, index, 0));
        let old_block =
            Some(first).filter(|&pointer| pointer != 0 && matches!(service, Service::Free | Service::Realloc));
        let chunk = match old_block {
            Some(pointer) => Some(self.chunk_of(pointer)?),
            None if service == Service::Free => return None,
            None if is_gcc_library(&self.latest_call(wave, site).location) => {
                self.shared.context.excuse(Rule::LibraryHeap);
                return None;
            }
            None => None,
        };
        let size = match service {
            Service::Free => return Some(0),
            Service::Malloc => first,
            Service::Calloc => first.saturating_mul(second),
            Service::Realloc => second,
        };
        // newlib gives a block of its own for 0 bytes.
        let block = self.allocate(wave, group, site, vec![size.max(1)], time)[0];
        // The string functions read up to the end of a word.
        self.fill(block.saturating_add(size), size.wrapping_neg() % 8, None);
        if service == Service::Calloc {
            self.fill(block, size, None);
        } else if let Some((chunk, old_block)) = chunk.zip(old_block).filter(|_| block != 0) {
            let old_size =
                Pieces::holder(&chunk, old_block).map_or(chunk.end(), |old| old.end()).saturating_sub(old_block);
            self.fill(block, size.min(old_size), Some(old_block));
            let event = self.event(wave, group, site);
            if !self.is_replay() {
                self.free(At { wave, group, site }, 0, old_block, &event);
            }
        }
        Some(block)
    }
}

/// Whether a call comes from libgomp, newlib or libgfortran, by its path or else by its function's name.
fn is_gcc_library(call: &Location) -> bool {
    const FOLDERS: [&str; 4] = ["/libgomp/", "/newlib/", "/libgfortran/", "/libgcc/"];
    const PREFIXES: [&str; 4] = ["gomp_", "GOMP_", "omp_", "_gfortran"];
    match (&call.file, &call.symbol) {
        (Some(file), _) => FOLDERS.iter().any(|folder| file.contains(folder)) && !file.contains("/testsuite/"),
        (None, symbol) => symbol.as_ref().is_some_and(|name| PREFIXES.iter().any(|start| name.starts_with(start))),
    }
}
