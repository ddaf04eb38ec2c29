//! What the program has asked HIP for, in the same few shapes whichever function it has called.

use super::real::Handle;
use crate::runtime::OwnMemory;

/// `dim3`
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Dimensions(pub [u32; 3]);

/// `hipExtent`, and `hipPos`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Extent(pub [u64; 3]);

/// `hipPitchedPtr`
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Pitched {
    address: u64,
    pitch: u64,
    width: u64,
    rows: u64,
}

#[derive(Clone, Copy)]
pub enum Function {
    /// The host's function that stands for the kernel.
    Stub(u64),
    Loaded(Handle),
}

#[derive(Clone, Copy)]
pub struct Launch {
    pub function: Function,
    /// In blocks.
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_lds: u64,
}

/// One side of a copy, or what is set.
#[derive(Clone, Copy)]
pub enum Side {
    /// `span` reaches from the first byte to the last.
    Memory {
        address: u64,
        span: u64,
        width: u64,
        pitch: u64,
    },
    Symbol {
        symbol: u64,
        offset: u64,
        size: u64,
    },
}

#[derive(Clone, Copy)]
pub enum Arguments {
    Launch(Launch),
    Copy {
        to: Side,
        from: Side,
    },
    Set(Side),
    Free(u64),
    /// Nothing is known but what it is, such as `launch` or `copy`.
    Other(&'static str),
}

impl Side {
    pub fn row(address: u64, size: usize) -> Side {
        Side::rows(address, size, size, 1)
    }

    pub fn rows(address: u64, pitch: usize, width: usize, rows: usize) -> Side {
        let [pitch, width, rows] = [pitch, width, rows].map(|number| number as u64);
        let span = rows.checked_sub(1).map_or(0, |last| last.saturating_mul(pitch).saturating_add(width));
        Side::Memory { address, span, width, pitch }
    }

    pub fn symbol(symbol: u64, offset: usize, size: usize) -> Side {
        Side::Symbol { symbol, offset: offset as u64, size: size as u64 }
    }

    pub fn cuboid(memory: Pitched, Extent([x, y, z]): Extent, Extent([width, height, depth]): Extent) -> Side {
        let row_at = |y: u64, z: u64| z.saturating_mul(memory.rows).saturating_add(y);
        let address = memory.address.wrapping_add(row_at(y, z).wrapping_mul(memory.pitch)).wrapping_add(x);
        let rows = if height == 0 || depth == 0 { 0 } else { row_at(height, depth - 1) };
        Side::rows(address, memory.pitch as usize, width as usize, rows as usize)
    }
}

impl Arguments {
    pub fn launch(function: Function, grid: [u32; 3], block: [u32; 3], dynamic_lds: usize) -> Arguments {
        Arguments::Launch(Launch { function, grid, block, dynamic_lds: dynamic_lds as u64 })
    }

    /// For a grid that is given in threads.
    pub fn launch_of_threads(function: Handle, threads: [u32; 3], block: [u32; 3], dynamic_lds: usize) -> Arguments {
        let grid = std::array::from_fn(|axis| threads[axis].div_ceil(block[axis].max(1)));
        Arguments::launch(Function::Loaded(function), grid, block, dynamic_lds)
    }

    pub fn copy(to: u64, from: u64, size: usize) -> Arguments {
        Arguments::Copy { to: Side::row(to, size), from: Side::row(from, size) }
    }

    pub fn set(to: u64, count: usize, each: usize) -> Arguments {
        Arguments::Set(Side::row(to, count.saturating_mul(each)))
    }

    pub fn noun(&self) -> &'static str {
        match self {
            Arguments::Launch(_) => "launch",
            Arguments::Copy { .. } => "copy",
            Arguments::Set(_) => "memset",
            Arguments::Free(_) => "free",
            Arguments::Other(noun) => noun,
        }
    }
}

/// Where one of HIP's structures has the parts of a launch.
pub struct LaunchLayout {
    grid: usize,
    block: usize,
    /// Of the size of dynamic LDS. Only its lower half is read where it has 64 bits.
    lds: usize,
}

impl LaunchLayout {
    /// `hipLaunchConfig_t` and `HIP_LAUNCH_CONFIG`
    pub const CONFIGURATION: LaunchLayout = LaunchLayout { grid: 0, block: 12, lds: 24 };
    /// `hipLaunchParams`, which begins with the function.
    pub const LIST: LaunchLayout = LaunchLayout { grid: 8, block: 20, lds: 40 };
    /// `hipFunctionLaunchParams`, which does too.
    pub const MODULE_LIST: LaunchLayout = LaunchLayout { grid: 8, block: 20, lds: 32 };
    /// `hipKernelNodeParams`, whose fourth word is the function.
    pub const NODE: LaunchLayout = LaunchLayout { grid: 32, block: 0, lds: 56 };

    /// `function` gets the structure's words.
    pub fn read(&self, address: u64, function: impl FnOnce(&[u64]) -> Function) -> Arguments {
        let Some(words) = words_at(address, self.lds / 8 + 1) else { return Arguments::Other("launch") };
        let half = |offset: usize| (words[offset / 8] >> (8 * (offset % 8))) as u32;
        let dimensions = |offset: usize| [0, 4, 8].map(|axis| half(offset + axis));
        Arguments::launch(function(&words), dimensions(self.grid), dimensions(self.block), half(self.lds) as usize)
    }
}

/// From a `hipMemcpy3DParms`.
pub fn copy_of_cuboids(address: u64) -> Arguments {
    let Some(words) = words_at(address, 19).filter(|words| words[0] == 0 && words[8] == 0) else {
        return Arguments::Other("copy");
    };
    let extent = |at: usize| Extent([words[at], words[at + 1], words[at + 2]]);
    // Each side is an array, a position and a pitched pointer.
    let side = |at: usize| {
        let memory =
            Pitched { address: words[at + 4], pitch: words[at + 5], width: words[at + 6], rows: words[at + 7] };
        Side::cuboid(memory, extent(at + 1), extent(16))
    };
    Arguments::Copy { to: side(8), from: side(0) }
}

/// HIP may have refused the pointer itself, so it is not trusted.
fn words_at(address: u64, count: usize) -> Option<Vec<u64>> {
    let bytes = OwnMemory::open()?.bytes(address, 8 * count as u64)?;
    Some(bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect())
}
