//! Names the routine that a thread is in, from its stack, where the thread has not said.

use std::ffi::CStr;

/// The C routine on a stack, if the library is a shared one.
pub fn on_stack(return_addresses: &[usize]) -> Option<String> {
    let (library, _) = look_up(on_stack as *const () as usize)?;
    let is_ours = |&address: &usize| look_up(address.wrapping_sub(1)).is_some_and(|(object, _)| object == library);
    let outermost = return_addresses.iter().rposition(is_ours)?;
    let routine = |address| {
        let name = look_up(address).filter(|(object, _)| *object == library)?.1?;
        let name = name.strip_prefix("ferrite_").or(name.strip_prefix('p')).unwrap_or(&name);
        Some(name.to_owned())
    };
    // An entry point that ends with a jump has left no frame.
    routine(return_addresses[outermost] - 1).or_else(|| routine(callee(*return_addresses.get(outermost + 1)?)?))
}

/// The start of the object that holds an address, and the exported function that does.
fn look_up(address: usize) -> Option<(usize, Option<String>)> {
    // SAFETY: the structure is plain data. The call does not follow the address, and a name that it gives ends with NUL.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(std::ptr::without_provenance(address), &mut info) != 0).then(|| {
            let name = (!info.dli_sname.is_null()).then(|| CStr::from_ptr(info.dli_sname).to_string_lossy().into());
            (info.dli_fbase.addr(), name)
        })
    }
}

/// What the call before a return address has called, if it went through the global offset table as `shmem.h` asks.
fn callee(return_address: usize) -> Option<usize> {
    /// The start of x86-64's `call *offset(%rip)`.
    const INDIRECT_CALL: [u8; 2] = [0xff, 0x15];
    let [first, second, offset @ ..] = read::<6>(return_address.checked_sub(6)?)?;
    let slot = return_address.wrapping_add_signed(i32::from_ne_bytes(offset) as isize);
    (cfg!(target_arch = "x86_64") && [first, second] == INDIRECT_CALL).then(|| read(slot).map(usize::from_ne_bytes))?
}

/// Bytes of a loaded object.
fn read<const N: usize>(address: usize) -> Option<[u8; N]> {
    shmem_core::os::loader::find_map(|object| {
        let mut readable = object.segments().filter(|header| header.p_flags & libc::PF_R != 0);
        let is_inside = |range: std::ops::Range<usize>| range.contains(&address) && N <= range.end - address;
        // SAFETY: the bytes are in a readable segment, which the loader keeps mapped during this visit.
        let bytes = || unsafe { std::ptr::with_exposed_provenance::<[u8; N]>(address).read_unaligned() };
        readable.any(|header| is_inside(object.addresses(header))).then(bytes)
    })
}
