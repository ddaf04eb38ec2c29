//! The calls that launch kernels, wait for them, or allocate, as HIP's log prints them.

use crate::scan::{after, between, hex_after, leading_decimal};

/// A stream's handle. The default stream is 0.
pub type Stream = u64;

pub struct Call {
    pub name: String,
    pub purpose: Purpose,
}

pub enum Purpose {
    /// `function` is the handle that stands for the kernel until a line names it. The grid counts work-groups.
    Launch {
        function: u64,
        grid: [u32; 3],
        block: [u32; 3],
        stream: Stream,
    },
    /// It succeeds only once the stream's work is done.
    WaitForStream(Stream),
    WaitForEvent(u64),
    WaitForDevice,
    Record {
        event: u64,
        stream: Stream,
    },
    SetDevice(u32),
    Allocate {
        size: u64,
    },
    Free(u64),
    /// The address comes on a line of its own.
    AllocateFromPool {
        size: u64,
    },
    /// It takes effect after the kernels that were launched before it.
    FreeLater(u64),
    /// From here on, launches into the stream are only recorded for a graph.
    BeginCapture(Stream),
    EndCapture(Stream),
    /// An event carries a capture over to the stream that waits for it.
    Follow {
        event: u64,
        stream: Stream,
    },
    /// It may log the arguments and names of a graph's kernels, which do not run yet.
    PrepareGraph,
    LaunchGraph {
        graph: u64,
        stream: Stream,
    },
    /// It may start kernels of the runtime's own.
    Other(Stream),
}

pub fn triple<'a>(mut numbers: impl Iterator<Item = &'a str>) -> Option<[u32; 3]> {
    let mut next = || numbers.next()?.trim().parse().ok();
    Some([next()?, next()?, next()?])
}

pub fn groups_of(items: [u32; 3], block: [u32; 3]) -> [u32; 3] {
    std::array::from_fn(|axis| items[axis].div_ceil(block[axis].max(1)))
}

impl Call {
    /// `hipLaunchKernel ( 0x221d10, {16,1,1}, {256,1,1}, 0x7fffffff3900, 0, stream:0x87d36a0 )`
    pub fn parse(message: &str) -> Option<Call> {
        let (name, rest) = message.split_once(" (").filter(|(name, _)| name.starts_with("hip"))?;
        let arguments = rest.strip_suffix(')')?.trim();
        let purpose = purpose(name.trim_end_matches("_spt"), arguments)?;
        Some(Call { name: name.into(), purpose })
    }
}

fn purpose(name: &str, arguments: &str) -> Option<Purpose> {
    // Some versions write `stream:` or `event:` before a handle, and some do not.
    let handle = |argument: Option<&str>| hex_after(argument?, "0x");
    let handle_at = |place| handle(arguments.split(',').nth(place));
    let stream_at = |place| handle_at(place).unwrap_or(0);
    let last_stream = || handle(arguments.rsplit(',').next()).unwrap_or(0);
    let launch = |grid, block, stream| Purpose::Launch { function: handle_at(0).unwrap_or(0), grid, block, stream };
    let size = || Some(leading_decimal(after(arguments, ",")?)?.0);
    let sizes_from = |place| triple(arguments.split(',').skip(place));
    Some(match name {
        "hipLaunchKernel" | "hipExtLaunchKernel" | "hipLaunchCooperativeKernel" => {
            let braced = |text| triple(between(text, "{", "}")?.split(','));
            launch(braced(arguments)?, braced(after(arguments, "}")?)?, stream_at(9))
        }
        "hipModuleLaunchKernel" | "hipModuleLaunchCooperativeKernel" => {
            launch(sizes_from(1)?, sizes_from(4)?, stream_at(8))
        }
        "hipExtModuleLaunchKernel" | "hipHccModuleLaunchKernel" => {
            launch(groups_of(sizes_from(1)?, sizes_from(4)?), sizes_from(4)?, stream_at(8))
        }
        "hipStreamSynchronize" | "hipStreamQuery" => Purpose::WaitForStream(stream_at(0)),
        "hipMemcpyDtoH" => Purpose::WaitForStream(0),
        // Other copies can return before the stream has reached them.
        "hipMemcpy" | "hipMemcpyWithStream" if arguments.contains("DeviceToHost") => {
            Purpose::WaitForStream(stream_at(4))
        }
        "hipEventSynchronize" | "hipEventQuery" => Purpose::WaitForEvent(handle_at(0)?),
        "hipDeviceSynchronize" => Purpose::WaitForDevice,
        "hipEventRecord" | "hipEventRecordWithFlags" => Purpose::Record { event: handle_at(0)?, stream: stream_at(1) },
        "hipSetDevice" => Purpose::SetDevice(leading_decimal(arguments)?.0),
        "hipMalloc" | "hipMallocManaged" | "hipHostMalloc" | "hipExtMallocWithFlags" => {
            Purpose::Allocate { size: size()? }
        }
        "hipMallocAsync" | "hipMallocFromPoolAsync" => Purpose::AllocateFromPool { size: size()? },
        "hipFreeAsync" => Purpose::FreeLater(handle_at(0)?),
        "hipFree" | "hipHostFree" => Purpose::Free(handle_at(0)?),
        "hipStreamBeginCapture" | "hipStreamBeginCaptureToGraph" => Purpose::BeginCapture(stream_at(0)),
        "hipStreamEndCapture" => Purpose::EndCapture(stream_at(0)),
        "hipStreamWaitEvent" => Purpose::Follow { event: handle_at(1)?, stream: stream_at(0) },
        "hipGraphLaunch" => Purpose::LaunchGraph { graph: handle_at(0).unwrap_or(0), stream: stream_at(1) },
        _ if name.starts_with("hipGraph") => Purpose::PrepareGraph,
        _ if name.ends_with("Async") => Purpose::Other(last_stream()),
        _ => Purpose::Other(0),
    })
}
