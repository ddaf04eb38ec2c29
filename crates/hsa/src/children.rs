//! Follows a child that is started with a cleared or changed environment, as by `env -i` or a test driver.
//!
//! The library is preloaded, so these functions stand in for the C library's. Each puts back the variables that lead
//! to the session, if they are missing, and calls the real one. Nothing is allocated unless they are.

use std::env;
use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

use wavetrap_run::{SOCKET_VARIABLE, Variables};

use crate::c_library::{List, Text, real, stand_ins};

unsafe extern "C" {
    static environ: List;
}

static VARIABLES: OnceLock<Variables> = OnceLock::new();

/// The loader calls this before the program can change its environment.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = remember_session;

extern "C" fn remember_session() {
    if let Some(socket) = env::var_os(SOCKET_VARIABLE) {
        VARIABLES.get_or_init(|| Variables::for_socket(socket.as_ref()));
    }
}

/// The caller of each exported function promises that its lists are null, or valid during the call.
fn entries<'a>(list: List) -> impl Iterator<Item = &'a CStr> {
    // SAFETY: see above. Nothing is read past the null pointer.
    let at = move |index| unsafe { list.wrapping_add(index).as_ref()?.as_ref().map(|text| CStr::from_ptr(text)) };
    (0..).map_while(at)
}

fn value_in<'a>(entry: &'a CStr, name: &str) -> Option<&'a OsStr> {
    entry.to_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"=").map(OsStr::from_bytes)
}

/// The names and whole entries that `environment` needs. Empty if it is good as it is.
fn additions(environment: List) -> Vec<(&'static str, CString)> {
    let current = |name: &str| entries(environment).find_map(|entry| value_in(entry, name));
    let Some(variables) = VARIABLES.get().filter(|variables| !variables.are_in(current)) else { return Vec::new() };
    let settings = variables.settings(|name| current(name).map(OsStr::to_owned));
    let entry = |name: &str, value: &OsStr| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()).ok();
    settings.into_iter().filter_map(|(name, value)| Some((name, entry(name, &value)?))).collect()
}

fn with_session<T>(environment: List, start: impl FnOnce(List) -> T) -> T {
    let additions = additions(environment);
    if additions.is_empty() {
        return start(environment);
    }
    let kept = entries(environment).filter(|entry| additions.iter().all(|(name, _)| value_in(entry, name).is_none()));
    let added = additions.iter().map(|(_, entry)| entry.as_c_str());
    let list: Vec<Text> = kept.chain(added).map(CStr::as_ptr).chain([std::ptr::null()]).collect();
    start(list.as_ptr())
}

/// A shell gets the process's own environment, which other threads may be reading. So its command sets the variables.
fn with_exports<T>(command: Text, start: impl FnOnce(Text) -> T) -> T {
    let additions = additions(own_environment());
    if additions.is_empty() || command.is_null() {
        return start(command);
    }
    let mut script = Vec::new();
    for (_, entry) in additions {
        let pieces: Vec<_> = entry.as_bytes().split(|&byte| byte == b'\'').collect();
        script.extend([b"export '", &pieces.join(&br"'\''"[..])[..], b"'; "].concat());
    }
    // SAFETY: the caller promises a string.
    script.extend(unsafe { CStr::from_ptr(command) }.to_bytes_with_nul());
    start(script.as_ptr().cast())
}

fn own_environment() -> List {
    // SAFETY: this only reads the pointer, as the C library's own function would.
    unsafe { environ }
}

stand_ins! {
    execve(path: Text, words: List, environment: List) -> c_int =
        with_session(environment, |environment| real::execve(path, words, environment));
    execvpe(name: Text, words: List, environment: List) -> c_int =
        with_session(environment, |environment| real::execvpe(name, words, environment));
    fexecve(file: c_int, words: List, environment: List) -> c_int =
        with_session(environment, |environment| real::fexecve(file, words, environment));
    execv(path: Text, words: List) -> c_int = execve(path, words, own_environment());
    execvp(name: Text, words: List) -> c_int = execvpe(name, words, own_environment());
    posix_spawn(id: *mut c_int, path: Text, actions: Text, attributes: Text, words: List, environment: List) -> c_int =
        with_session(environment, |environment| real::posix_spawn(id, path, actions, attributes, words, environment));
    posix_spawnp(id: *mut c_int, name: Text, actions: Text, attributes: Text, words: List, environment: List) -> c_int =
        with_session(environment, |environment| real::posix_spawnp(id, name, actions, attributes, words, environment));
    system(command: Text) -> c_int = with_exports(command, |command| real::system(command));
    popen(command: Text, mode: Text) -> *mut c_void = with_exports(command, |command| real::popen(command, mode));
}

/// `execl` and its kin. Stable Rust cannot define a variadic function, so each turns its arguments into a list.
#[cfg(target_arch = "x86_64")]
mod variadic {
    use super::*;

    /// The environment follows the null pointer that ends the words.
    unsafe extern "C-unwind" fn execle_with_list(path: Text, words: List) -> c_int {
        // SAFETY: the caller keeps the rules of `execle`.
        unsafe { execve(path, words, words.add(entries(words).count() + 1).read().cast()) }
    }

    unsafe extern "C-unwind" fn execl_with_list(path: Text, words: List) -> c_int {
        // SAFETY: the caller keeps the rules of `execl`.
        unsafe { execv(path, words) }
    }

    unsafe extern "C-unwind" fn execlp_with_list(name: Text, words: List) -> c_int {
        // SAFETY: the caller keeps the rules of `execlp`.
        unsafe { execvp(name, words) }
    }

    /// Five words arrive in registers, and the rest on the stack above the return address. With that moved out of
    /// the way, they form one list.
    macro_rules! with_list {
        ($($name:ident => $target:ident),+) => {$(
            #[unsafe(no_mangle)]
            #[unsafe(naked)]
            unsafe extern "C" fn $name() {
                std::arch::naked_asm!(
                    "pop r11",
                    "push r9", "push r8", "push rcx", "push rdx", "push rsi",
                    "mov rsi, rsp",
                    "push r11",
                    "call {}",
                    "pop r11",
                    "add rsp, 40",
                    "push r11",
                    "ret",
                    sym $target,
                )
            }
        )+};
    }

    with_list!(execl => execl_with_list, execlp => execlp_with_list, execle => execle_with_list);
}
