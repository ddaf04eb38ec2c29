//! Follows one dispatch for the checks of the host's side: what it touches, and whether it waits for the host.

use std::sync::Arc;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use wavetrap_code::{is_copy_kernel, is_fill_kernel, is_housekeeping};
use wavetrap_machine::Dispatch;
use wavetrap_system::{Check, Stream, Traffic};

use crate::locks::lock;
use crate::runtime::activity::Actor;
use crate::runtime::patience::Patience;
use crate::runtime::requests::Share;
use crate::runtime::{Runtime, order, watch};

/// How long a held thread waits for a kernel in which no work-group ends, if a wave polls memory that is not watched.
static WITH_POLLING: Mutex<Patience> = Mutex::new(Patience::new(Duration::from_millis(500), Duration::ZERO));
/// And if none is seen to poll.
static WITH_WORKING: Mutex<Patience> = Mutex::new(Patience::new(Duration::from_secs(20), Duration::from_secs(1)));

pub struct Follower {
    actor: Arc<Actor>,
    /// `None` if the dispatch's accesses are not all seen, or not wanted.
    traffic: Option<Arc<Traffic>>,
    /// `None` for a copy or a fill.
    kernel: Option<String>,
    _running: Option<watch::Running>,
    groups_finished: u64,
    /// When that number last changed. `None` once the kernel is taken to wait for the host.
    since: Option<Instant>,
}

impl Follower {
    /// Before the stream begins the dispatch.
    pub fn new(runtime: &Runtime, actor: &Arc<Actor>, stream: &mut Stream, dispatch: &Dispatch) -> Follower {
        let options = &runtime.system.options;
        let name = &dispatch.kernel.info().name;
        let is_transfer = is_copy_kernel(name) || is_fill_kernel(name);
        let is_checked = || {
            let is_whole = options.sample_groups.is_none_or(|groups| groups >= dispatch.group_count());
            is_whole && !is_housekeeping(name) && runtime.system.applied_to(dispatch).0.has(Check::Races)
        };
        let wants_source = is_copy_kernel(name) && options.checks.has(Check::UninitCopies);
        let is_followed = wants_source || watch::is_on() && (is_transfer || is_checked());
        let waiter = actor.clone();
        stream.traffic = is_followed.then(|| Traffic::new(watch::covers, wants_source, move || waiter.stall(|| false)));
        let mut follower = Follower {
            actor: actor.clone(),
            traffic: stream.traffic.clone(),
            kernel: (is_followed && !is_transfer).then(|| dispatch.kernel.info().demangled_name().into()),
            _running: watch::begin_work(stream),
            groups_finished: 0,
            since: Some(Instant::now()),
        };
        if order::waits_for_flag(name) {
            follower.let_host_go();
        }
        follower
    }

    pub fn let_host_go(&mut self) {
        self.since = None;
        self.actor.stall(|| false);
    }

    /// The debugger runs the dispatch, for as long as its user likes.
    pub fn leave_to_debugger(&mut self) {
        self.traffic = None;
        self.let_host_go();
    }

    /// At each pause of a dispatch that goes on. `only_polls` is what the search for hangs has found.
    pub fn pulse(&mut self, groups_finished: u64, only_polls: bool) {
        let Some(since) = self.since.filter(|_| watch::is_on()) else { return };
        let now = Instant::now();
        let polls = self.traffic.as_ref().is_none_or(|traffic| traffic.take_other_waiting()) || only_polls;
        if std::mem::replace(&mut self.groups_finished, groups_finished) != groups_finished {
            self.since = Some(now);
        } else if lock(if polls { &WITH_POLLING } else { &WITH_WORKING }).has_run_out(since, now) {
            self.let_host_go();
        }
    }

    pub fn finish(self, runtime: &Runtime, stream: &mut Stream, share: Option<&Share>) {
        self.actor.resume();
        stream.traffic = None;
        let Some(traffic) = self.traffic else { return watch::note_unseen_work(stream) };
        let touches = traffic.take_touches();
        let wants_source = runtime.system.options.checks.has(Check::UninitCopies) && traffic.copies_to_host();
        if let Some(Share(request)) = share.filter(|_| wants_source) {
            for (page, touch) in &touches.pages {
                for offsets in touch.reads.ranges() {
                    lock(&request.unwritten).add(&runtime.system, page + offsets.start..page + offsets.end);
                }
            }
        }
        watch::note_work(stream, self.kernel, share, touches);
    }
}
