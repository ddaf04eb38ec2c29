//! `hsa_status_t`

use std::ffi::CStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(u32);

pub type Result<T = ()> = std::result::Result<T, Status>;

macro_rules! statuses {
    ($($name:ident = $code:literal, $text:literal;)*) => {
        impl Status {
            $(pub const $name: Status = Status($code);)*

            /// It starts with the constant's name, as AMD's does.
            pub fn text(self) -> Option<&'static CStr> {
                let text = match self {
                    $(Status::$name => concat!("HSA_STATUS_", stringify!($name), ": ", $text, "\0"),)*
                    _ => return None,
                };
                CStr::from_bytes_with_nul(text.as_bytes()).ok()
            }
        }
    };
}

statuses! {
    SUCCESS = 0, "no error";
    INFO_BREAK = 1, "a callback ended the iteration";
    ERROR_INVALID_MEMORY_POOL = 40, "no such memory pool";
    ERROR_MEMORY_APERTURE_VIOLATION = 41, "a kernel used an address beyond all memory";
    ERROR_ILLEGAL_INSTRUCTION = 42, "a kernel reached an instruction that cannot be executed";
    ERROR_MEMORY_FAULT = 43, "a kernel accessed memory that is not its own";
    CU_MASK_REDUCED = 44, "some compute units of the mask are not available";
    ERROR_OUT_OF_REGISTERS = 45, "the kernel needs more registers than there are";
    ERROR_RESOURCE_BUSY = 46, "the resource is in use";
    ERROR = 0x1000, "wavetrap could not do this, and has said why";
    ERROR_INVALID_ARGUMENT = 0x1001, "an argument is null or out of range";
    ERROR_INVALID_QUEUE_CREATION = 0x1002, "the agent has no queues of this kind";
    ERROR_INVALID_ALLOCATION = 0x1003, "this memory cannot be allocated or freed";
    ERROR_INVALID_AGENT = 0x1004, "no such agent";
    ERROR_INVALID_REGION = 0x1005, "no such region";
    ERROR_INVALID_SIGNAL = 0x1006, "no such signal";
    ERROR_INVALID_QUEUE = 0x1007, "no such queue";
    ERROR_OUT_OF_RESOURCES = 0x1008, "out of memory, threads or signals";
    ERROR_INVALID_PACKET_FORMAT = 0x1009, "the AQL packet is malformed";
    ERROR_RESOURCE_FREE = 0x100a, "a resource could not be released";
    ERROR_NOT_INITIALIZED = 0x100b, "hsa_init has not been called in this process";
    ERROR_REFCOUNT_OVERFLOW = 0x100c, "hsa_init was called too often";
    ERROR_INCOMPATIBLE_ARGUMENTS = 0x100d, "the arguments do not fit each other";
    ERROR_INVALID_INDEX = 0x100e, "the index is out of range";
    ERROR_INVALID_ISA = 0x100f, "no such instruction set";
    ERROR_INVALID_CODE_OBJECT = 0x1010, "the code object is damaged or not loaded";
    ERROR_INVALID_EXECUTABLE = 0x1011, "no such executable";
    ERROR_FROZEN_EXECUTABLE = 0x1012, "the executable is frozen";
    ERROR_INVALID_SYMBOL_NAME = 0x1013, "no symbol has this name";
    ERROR_VARIABLE_ALREADY_DEFINED = 0x1014, "the variable is defined already";
    ERROR_VARIABLE_UNDEFINED = 0x1015, "the code refers to a variable that nothing defines";
    ERROR_EXCEPTION = 0x1016, "a kernel trapped or was stopped";
    ERROR_INVALID_ISA_NAME = 0x1017, "no instruction set has this name";
    ERROR_INVALID_CODE_SYMBOL = 0x1018, "no such symbol of a code object";
    ERROR_INVALID_EXECUTABLE_SYMBOL = 0x1019, "no such symbol of an executable";
    ERROR_INVALID_FILE = 0x1020, "the file cannot be read";
    ERROR_INVALID_CODE_OBJECT_READER = 0x1021, "no such code object reader";
    ERROR_INVALID_CACHE = 0x1022, "no such cache";
    ERROR_INVALID_WAVEFRONT = 0x1023, "no such wavefront";
    ERROR_INVALID_SIGNAL_GROUP = 0x1024, "no such signal group";
    ERROR_INVALID_RUNTIME_STATE = 0x1025, "the runtime is in the wrong state for this";
    ERROR_FATAL = 0x1026, "the queue cannot go on";
    EXT_ERROR_IMAGE_FORMAT_UNSUPPORTED = 0x3000, "the agent has no images of this format";
    EXT_ERROR_IMAGE_SIZE_UNSUPPORTED = 0x3001, "the image is empty or too large";
    EXT_ERROR_IMAGE_PITCH_UNSUPPORTED = 0x3002, "the image cannot have this pitch";
    EXT_ERROR_SAMPLER_DESCRIPTOR_UNSUPPORTED = 0x3003, "a mode of the sampler does not exist";
}

impl Status {
    /// Any other status ends an iteration, and is its result.
    pub fn into_result(self) -> Result {
        if self == Status::SUCCESS { Ok(()) } else { Err(self) }
    }
}

/// An invalid argument unless `condition` holds.
pub fn require(condition: bool) -> Result {
    if condition { Ok(()) } else { Err(Status::ERROR_INVALID_ARGUMENT) }
}
