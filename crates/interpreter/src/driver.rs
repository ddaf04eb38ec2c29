//! The interpreter as the machine sees it: runs a wave from block to block, and lowers those that are new.

use std::sync::{Arc, Mutex, MutexGuard};

use wavetrap_compiler::Library;
use wavetrap_machine::{Announced, Core, Engine, Fault, Group, Kernel, Ran, Site, Wave, WaveState};

use crate::block;
use crate::code::{CodeCache, Context, Located, MAX_BLOCK_INSTRUCTIONS, Next, State, block_key};

struct Interpreter {
    kernel: Arc<Kernel>,
    state: State,
}

/// What stays with a kernel.
#[derive(Default)]
struct KeptCode {
    /// From the workers of earlier dispatches.
    idle: Mutex<Vec<CodeCache>>,
    library: Arc<Library>,
}

fn kept_code(kernel: &Kernel) -> Option<&KeptCode> {
    kernel.engine_code.get_or_init(|| Box::new(KeptCode::default())).downcast_ref()
}

fn idle_code(kernel: &Kernel) -> Option<MutexGuard<'_, Vec<CodeCache>>> {
    kept_code(kernel)?.idle.lock().ok()
}

/// Does on another thread what the first dispatch of a process would wait for. The process must not fork meanwhile.
pub fn warm_up() {
    wavetrap_machine::in_background(wavetrap_compiler::prepare);
}

/// How many runs of this kernel have been compiled, by all its workers together.
pub fn compilations(kernel: &Kernel) -> usize {
    kept_code(kernel).map_or(0, |kept| kept.library.compilations())
}

pub fn engine(core: &Core) -> Box<dyn Engine> {
    let kernel = core.dispatch.kernel.clone();
    let mut code = idle_code(&kernel).and_then(|mut idle| idle.pop()).unwrap_or_default();
    code.adapt(core);
    let library = kept_code(&kernel).map(|kept| kept.library.clone()).unwrap_or_default();
    Box::new(Interpreter { kernel, state: State { code, library, located: Located::NOTHING, matrix: None } })
}

impl Drop for Interpreter {
    fn drop(&mut self) {
        if let Some(mut idle) = idle_code(&self.kernel) {
            idle.push(std::mem::take(&mut self.state.code));
        }
    }
}

impl Engine for Interpreter {
    fn run(&mut self, core: &mut Core, group: &mut Group, wave: &mut Wave, count: u64) -> Ran {
        let state = &mut self.state;
        core.observers.epoch = state.code.epoch + 1;
        let mut context = Context { executed: 0, chain_limit: 0, has_yielded: false, core, state, group };
        while context.executed < count && !context.has_yielded && matches!(wave.state, WaveState::Ready) {
            // Announcements that were made before the wave was held are skipped for one instruction only.
            let is_resuming = wave.announced != Announced::Nothing;
            let has_room = count - context.executed >= MAX_BLOCK_INSTRUCTIONS && !is_resuming;
            let (next, is_step) = match Next::at(std::mem::take(&mut wave.bookmark)) {
                known if known != Next::LEAVE && has_room => (known, false),
                _ => match fetch(&mut context, wave, has_room) {
                    Some(found) => found,
                    None => break,
                },
            };
            context.chain_limit = if is_step { 0 } else { count - MAX_BLOCK_INSTRUCTIONS };
            context.run(wave, next);
            if is_resuming && wave.state != WaveState::Held {
                wave.announced = Announced::Nothing;
            }
        }
        context.state.code.epoch = context.core.observers.epoch;
        Ran { instructions: context.executed, has_yielded: context.has_yielded }
    }

    fn rows_read_at_start(&self) -> u16 {
        self.state.code.rows_read_at_start
    }

    fn observers_changed(&mut self, core: &Core) {
        self.state.code.adapt(core);
    }

    fn site_at(&self, pc: u64) -> Option<&Site> {
        self.state.code.sites.get(&pc).map(|decoded| &*decoded.site)
    }

    fn sample_sites(&self) -> Box<dyn Iterator<Item = &Site> + '_> {
        Box::new(self.state.code.by_mnemonic.values().map(Arc::as_ref))
    }
}

/// The code at the wave's PC, and whether it is a step and not a block. Where there is none, the wave faults.
#[inline(always)]
fn fetch(context: &mut Context, wave: &mut Wave, wants_block: bool) -> Option<(Next, bool)> {
    let key = block_key(wave.pc, wave.mode);
    if wants_block && let Some(block) = context.state.code.find_again(key) {
        return Some((block, false));
    }
    let is_step = !wants_block || wave.is_mid_block;
    Some((find_or_lower(context, wave, is_step)?, is_step))
}

#[inline(never)]
fn find_or_lower(context: &mut Context, wave: &mut Wave, is_step: bool) -> Option<Next> {
    let code = &mut context.state.code;
    let key = block_key(wave.pc, wave.mode);
    if let Some(known) = code.find(key, is_step) {
        return Some(known);
    }
    match block::lower(code, context.core, wave.pc, wave.mode, is_step) {
        Ok(block) => return Some(code.insert(key, is_step, block)),
        Err(Fault::NoCode { .. }) => wave.state = WaveState::Faulted(Fault::NoCode { from: wave.last_jump }),
        Err(fault) => wave.state = WaveState::Faulted(fault),
    }
    None
}
