//! Looks after the prints of a dispatch whose host is the program's own runtime.
//!
//! That runtime answers hostcalls at once, but reads the printf buffer only after the kernel, and leaves GCC's ring
//! alone once a kernel has died. A signal may end the process at any moment, so a long kernel's buffer is shown as it fills.

use wavetrap_code::ValueKind;
use wavetrap_machine::{Dispatch, Memory};

use crate::buffer::Buffer;
use crate::host::{argument_offset, pointer_argument};
use crate::{Ending, Host, Transcript};

pub struct Guest {
    buffer: Option<Buffer>,
}

impl Guest {
    /// Before the dispatch starts.
    pub fn new(memory: &Memory, dispatch: &Dispatch) -> Guest {
        let formats = dispatch.kernel.program.code.printf_formats();
        let offset = argument_offset(&dispatch.kernel, ValueKind::HiddenPrintfBuffer).filter(|_| !formats.is_empty());
        let address = offset.and_then(|offset| pointer_argument(memory, dispatch, offset));
        let buffer = address.and_then(|address| Buffer::adopt(memory, formats, address));
        Guest { buffer: buffer.inspect(Buffer::blank_unused) }
    }

    /// Takes the prints that are complete, and changes nothing that a kernel can see.
    pub fn show(&mut self, transcript: &mut Transcript) {
        self.buffer.iter_mut().for_each(|buffer| buffer.show(transcript));
    }

    /// Takes what the runtime would lose or repeat, once no wave runs.
    pub fn finish(&mut self, memory: &Memory, dispatch: &Dispatch, ending: Ending, transcript: &mut Transcript) {
        self.buffer.iter_mut().for_each(|buffer| buffer.hand_back(ending, transcript));
        if ending == Ending::CutShort {
            Host::adopt_ring(memory, dispatch).finish(ending, transcript);
        }
    }
}
