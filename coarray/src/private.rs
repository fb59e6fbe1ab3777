//! Memory outside the heap, at which a pointer component may point. Its image serves requests for it. Within a host the
//! kernel copies contiguous bytes instead, where it may, and the other image is not disturbed.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use shmem_core::Routine;
use shmem_core::array::Action;
use shmem_core::job::inspect::Inspector;

use crate::descriptor::Element;
use crate::image::image;
use crate::section::{Dim, Section};
use crate::wire::{FREE, IDENTIFY, IS_MAPPED, READ, Reader, WRITE, Writer};

/// Contiguous bytes go in requests of this length, which bounds the copies that both images hold.
const PIECE: usize = 1 << 20;

/// A word that only this process has. In another namespace, a process id may name some other process.
static MARK: LazyLock<usize> = LazyLock::new(|| RandomState::new().hash_one(0) as usize);
/// The process of each PE that has been asked, if the kernel lets us read it.
static PROCESSES: LazyLock<Mutex<FxHashMap<i32, Option<libc::pid_t>>>> = LazyLock::new(Mutex::default);

/// Moves the elements of `remote` from or to `packed`.
#[inline(never)]
pub unsafe fn transfer(r: Routine, action: Action, remote: &Section, packed: *mut u8, pe: i32) {
    if pe == image().pe {
        return if action == Action::Put { remote.unpack(packed) } else { remote.pack(packed) };
    }
    if !remote.is_contiguous() {
        return request(r, action, remote, packed, pe);
    }
    let len = remote.len();
    let copied = process_of(r, pe).map_or(0, |process| copy_by_kernel(action, process, remote.base, packed, len));
    for start in (copied..len).step_by(PIECE) {
        let piece = Section::scalar(remote.base.wrapping_add(start), Element::record(PIECE.min(len - start)));
        request(r, action, &piece, packed.add(start), pe);
    }
}

pub unsafe fn is_mapped(r: Routine, base: *mut u8, len: usize, pe: i32) -> bool {
    if pe == image().pe {
        return is_mapped_here(base.addr(), len);
    }
    let reply = image().requests.call(r, pe as usize, |request| request.words(&[IS_MAPPED, base.addr(), len, 0]));
    Reader::new(&reply).words() != [0]
}

unsafe fn is_mapped_here(base: usize, len: usize) -> bool {
    let in_page = base % libc::sysconf(libc::_SC_PAGESIZE) as usize;
    // With this flag the kernel only looks for holes.
    libc::msync((base - in_page) as *mut _, len.saturating_add(in_page), libc::MS_ASYNC) == 0
}

/// Has `pe` free a block that it has kept for this image to read.
pub fn free(r: Routine, block: usize, pe: i32) {
    image().requests.post(r, pe as usize, |request| request.words(&[FREE, block]));
}

/// Returns how many bytes it has copied.
unsafe fn copy_by_kernel(action: Action, process: libc::pid_t, remote: *mut u8, local: *mut u8, len: usize) -> usize {
    let [remote, local] = [remote, local].map(|base| libc::iovec { iov_base: base.cast(), iov_len: len });
    let call = if action == Action::Put { libc::process_vm_writev } else { libc::process_vm_readv };
    call(process, &local, 1, &remote, 1, 0).max(0) as usize
}

unsafe fn process_of(r: Routine, pe: i32) -> Option<libc::pid_t> {
    if !Inspector::get(r).is_neighbour(pe as usize) {
        return None;
    }
    if let Some(&known) = PROCESSES.lock().get(&pe) {
        return known;
    }
    let reply = image().requests.call(r, pe as usize, |request| request.words(&[IDENTIFY, 0]));
    let ([process, address, mark], mut found) = (Reader::new(&reply).words(), 0usize);
    copy_by_kernel(Action::Get, process as _, address as _, (&raw mut found).cast(), size_of::<usize>());
    *PROCESSES.lock().entry(pe).or_insert((found == mark).then_some(process as _))
}

unsafe fn request(r: Routine, action: Action, remote: &Section, packed: *mut u8, pe: i32) {
    let (requests, len) = (image().requests, remote.len());
    let describe = |request: &mut Vec<u8>, kind, data: &[u8]| {
        request.words(&[kind, remote.base.addr(), remote.element.len]);
        match &remote.list {
            Some(list) => {
                request.words(&[0, list.len()]);
                list.iter().for_each(|&offset| request.words(&[offset as usize]));
            }
            None => {
                request.words(&[remote.dims().len(), 0]);
                remote.dims().iter().for_each(|dim| request.words(&[dim.count, dim.stride as usize]));
            }
        }
        request.block(data);
    };
    if action == Action::Put {
        requests.post(r, pe as usize, |request| describe(request, WRITE, std::slice::from_raw_parts(packed, len)));
    } else {
        let reply = requests.call(r, pe as usize, |request| describe(request, READ, &[]));
        packed.copy_from(Reader::new(&reply).block()[..len].as_ptr(), len);
    }
}

pub unsafe fn serve(kind: usize, mut request: Reader, reply: &mut Vec<u8>) {
    if kind == IDENTIFY {
        return reply.words(&[std::process::id() as usize, std::ptr::from_ref::<usize>(&MARK).addr(), *MARK]);
    } else if kind == IS_MAPPED {
        let [base, len] = request.words();
        return reply.words(&[is_mapped_here(base, len).into(), 0]);
    } else if kind == FREE {
        return libc::free(request.words::<1>()[0] as *mut _);
    }
    let [base, len, rank, listed] = request.words();
    let mut section = Section::scalar(base as *mut u8, Element::record(len));
    for _ in 0..rank {
        let [count, stride] = request.words();
        section.push(Dim { count, stride: stride as isize });
    }
    if listed != 0 {
        section.push_list(Vec::from_iter((0..listed).map(|_| request.words::<1>()[0] as isize)));
    }
    if kind == WRITE {
        section.unpack(request.block()[..section.len()].as_ptr());
    } else {
        reply.block_with(section.len(), |packed| section.pack(packed));
    }
}
