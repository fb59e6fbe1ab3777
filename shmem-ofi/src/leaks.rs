//! Keeps libfabric's own leaks from failing a program that is built with AddressSanitizer. Release 1.17 loses an
//! `fi_info` for each endpoint and for each connection that it accepts.

use std::ffi::c_void;
use std::mem::transmute;
use std::sync::LazyLock;

type Switch = Option<extern "C" fn()>;

/// LeakSanitizer's switches for the calling thread, if the program has them.
static SWITCHES: LazyLock<[Switch; 2]> = LazyLock::new(|| {
    // SAFETY: sanitizer/lsan_interface.h gives both this type, and a null pointer is `None`.
    [c"__lsan_disable", c"__lsan_enable"]
        .map(|name| unsafe { transmute::<*mut c_void, Switch>(libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr())) })
});

pub fn are_checked() -> bool {
    SWITCHES[0].is_some()
}

/// Makes a call whose allocations are never reported.
#[inline]
pub fn excused<R>(call: impl FnOnce() -> R) -> R {
    let [disable, enable] = *SWITCHES;
    if let Some(disable) = disable {
        disable();
    }
    let result = call();
    if let Some(enable) = enable {
        enable();
    }
    result
}
