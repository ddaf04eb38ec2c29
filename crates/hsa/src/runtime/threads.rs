//! What `/proc` tells of a thread, in this process or in another.

use std::fs;

#[derive(Clone, Copy)]
pub struct Thread {
    pub process: u32,
    pub id: i32,
}

impl Thread {
    pub fn all_of(process: u32) -> Option<impl Iterator<Item = Thread>> {
        let entries = fs::read_dir(format!("/proc/{process}/task")).ok()?.flatten();
        Some(entries.filter_map(move |entry| Some(Thread { process, id: entry.file_name().to_str()?.parse().ok()? })))
    }

    fn file(self, name: &str) -> Option<String> {
        fs::read_to_string(format!("/proc/{}/task/{}/{name}", self.process, self.id)).ok()
    }

    /// The system call that it is in, and that call's fourth argument.
    fn call(self) -> Option<(libc::c_long, String)> {
        let text = self.file("syscall")?;
        let mut words = text.split(' ');
        Some((words.next()?.parse().ok()?, words.nth(3)?.into()))
    }

    /// `None` unless it is in a futex call.
    pub fn futex_has_timeout(self) -> Option<bool> {
        self.call().filter(|&(number, _)| number == libc::SYS_futex).map(|(_, timeout)| timeout != "0x0")
    }

    /// Whether it does nothing for a kernel until another thread or an awaited child does something.
    pub fn is_stuck(self, is_awaited_child: impl Fn(u32) -> bool) -> bool {
        // Workers come and go, so a thread that is gone counts too.
        let Some(name) = self.file("comm") else { return true };
        let has_only_awaited_children = || {
            let lists = Thread::all_of(self.process).into_iter().flatten().map(|thread| thread.file("children"));
            let lists: Option<String> = lists.collect();
            lists.is_some_and(|ids| ids.split_whitespace().flat_map(str::parse).all(&is_awaited_child))
        };
        match self.call() {
            // Its queue's thread speaks for it.
            _ if name.trim() == "wavetrap-worker" => true,
            Some((libc::SYS_futex, timeout)) => timeout == "0x0",
            Some((libc::SYS_wait4 | libc::SYS_waitid, _)) => has_only_awaited_children(),
            // RCCL's servers look at their sockets now and then, and only answer other threads.
            Some(_) => names_rccl_server(&name),
            None => false,
        }
    }

    pub fn is_rccl_server(self) -> bool {
        self.file("comm").is_some_and(|name| names_rccl_server(&name))
    }
}

fn names_rccl_server(name: &str) -> bool {
    name.starts_with("NCCL ") && !name.starts_with("NCCL Progress")
}

/// Also if only its exit status is left.
pub fn has_ended(process: u32) -> bool {
    let status = fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default();
    let is_zombie = status.rsplit_once(") ").is_none_or(|(_, fields)| fields.starts_with(['Z', 'X']));
    is_zombie && Thread::all_of(process).is_none_or(|threads| threads.count() <= 1)
}
