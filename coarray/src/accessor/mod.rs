//! The references of gfortran 15 and 16, for each of which the compiler writes an *accessor*: a function that is given the
//! coarray and a record of subscripts, and gets or sets the elements.
//!
//! The library never learns which bytes those are. So an accessor runs on the image that holds the coarray, unless that is
//! a neighbour and the accessor follows no component. It then runs here, on the neighbour's mapping. It does so too if the
//! components are simple enough for a `mirror`.

mod mirror;
mod remote;
mod table;

use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};

use shmem_core::{Routine, rma};

pub use self::mirror::is_borrowed;
pub use self::remote::serve;
use self::table::Reach;
use crate::coarray::{self, Coarray, Contents, Place};
use crate::descriptor::{self, Descriptor, Full};
use crate::image::image;
use crate::section::{Buffer, Section};
use crate::status::{Status, or_fail};
use crate::team::{self, Team};

/// Each takes the subscripts and the calling image first. After the coarray and the value come a token for the subscripts,
/// its offset, and the lengths of any strings.
type Getter = unsafe extern "C" fn(*mut u8, &i32, *mut u8, &mut i32, *mut u8, &Place, usize, *mut usize, *const usize);
type Setter = unsafe extern "C" fn(*mut u8, &i32, *mut u8, *const u8, &Place, usize, *const usize, *const usize);
type Tester = unsafe extern "C" fn(*mut u8, &i32, &mut i32, *mut u8, &Place, usize);

/// A shorter scalar holds no array's descriptor.
const SHORTEST_WITH_ARRAY: usize = Descriptor::len_for(1);

/// One coindexed reference.
#[derive(Clone, Copy)]
struct Reference {
    pe: i32,
    place: *const Place,
    /// Null unless the accessor takes the coarray by a descriptor.
    descriptor: *const Descriptor,
    /// Null unless the coarray is of strings.
    string_len: *const usize,
    accessor: usize,
    subscripts: *mut u8,
    /// The subscripts on the calling image. An accessor gets a vector of unknown length from there.
    origin: Place,
}

impl Reference {
    #[inline(always)]
    unsafe fn new(
        r: Routine,
        token: *const Place,
        descriptor: *const Descriptor,
        string_len: *const usize,
        pe: i32,
        accessor: i32,
        subscripts: *mut u8,
        len: usize,
    ) -> Self {
        if token.is_null() {
            coarray::unallocated(r);
        }
        let origin = Place { base: subscripts, len, contents: Contents::Subscripts(image().pe) };
        Self { pe, place: token, descriptor, string_len, accessor: accessor as usize, subscripts, origin }
    }

    /// The commonest reference, to a neighbour's coarray of an intrinsic type, with that coarray's address in this process.
    /// The caller has seen that the statement has no team, `stat=` or string.
    #[inline(always)]
    unsafe fn common(
        r: Routine,
        token: *const Place,
        descriptor: *const Descriptor,
        index: i32,
        accessor: i32,
        (subscripts, len): (*mut u8, usize),
    ) -> Option<(Self, *mut u8)> {
        token.as_ref().filter(|place| matches!(place.contents, Contents::Values))?;
        let pe = *team::current().pes.get((index as usize).wrapping_sub(1))?;
        let reference = Self::new(r, token, descriptor, null(), pe, accessor, subscripts, len);
        Some((reference, rma::near_pointer(reference.base(), pe)?))
    }

    /// The address that the accessor takes for the coarray, on its own image.
    #[inline(always)]
    unsafe fn base(&self) -> *mut u8 {
        let Place { base, len, .. } = *self.place;
        let described = self.descriptor.as_ref().map(|descriptor| descriptor.base);
        described.filter(|part| part.addr().wrapping_sub(base.addr()) < len).unwrap_or(base)
    }

    /// That address in this process, if the accessor can run here.
    #[inline(always)]
    unsafe fn nearby(&self, r: Routine) -> Option<*mut u8> {
        let is_plain = match (*self.place).contents {
            _ if self.pe == image().pe => return Some(self.base()),
            Contents::Subscripts(_) => false,
            Contents::Records => table::reach(self.accessor) == Reach::CoarrayAlone,
            _ => true,
        };
        is_plain.then(|| rma::pointer(r, self.base(), self.pe)).filter(|mapped| !mapped.is_null())
    }

    /// The coarray at `base`, as the accessor takes it.
    #[inline(always)]
    unsafe fn object(&self, base: *mut u8, room: &mut MaybeUninit<Full>) -> *mut u8 {
        let Some(descriptor) = self.descriptor.as_ref() else { return base };
        let copy = room.as_mut_ptr();
        (&raw mut (*copy).head).write(Descriptor { base, ..*descriptor });
        for (index, &bounds) in descriptor::bounds(self.descriptor).iter().enumerate() {
            (&raw mut (*copy).bounds[index]).write(bounds);
        }
        copy.cast()
    }

    /// Runs a getter, which fills the descriptor `result`, or for a scalar stores its address there. Returns whether it has
    /// allocated the result. The image is only ever passed back with the token of the subscripts, which names it.
    #[inline(always)]
    unsafe fn get(&self, base: *mut u8, result: *mut u8, result_len: *mut usize) -> bool {
        let (mut room, mut is_allocated) = (MaybeUninit::uninit(), 0);
        let (getter, object) =
            (std::mem::transmute::<*mut (), Getter>(table::function(self.accessor)), self.object(base, &mut room));
        getter(self.subscripts, &1, result, &mut is_allocated, object, &self.origin, 0, result_len, self.string_len);
        is_allocated != 0
    }

    #[inline(always)]
    unsafe fn set(&self, base: *mut u8, value: *const u8, value_len: *const usize) {
        let (setter, mut room) =
            (std::mem::transmute::<*mut (), Setter>(table::function(self.accessor)), MaybeUninit::uninit());
        setter(self.subscripts, &1, self.object(base, &mut room), value, &self.origin, 0, self.string_len, value_len);
    }

    /// The testers of gfortran 16 take a scalar coarray by a pointer to the pointer.
    unsafe fn test(&self, mut base: *mut u8, is_indirect: bool) -> i32 {
        let (mut room, mut result) = (MaybeUninit::uninit(), 0);
        let object = if is_indirect { (&raw mut base).cast() } else { self.object(base, &mut room) };
        let tester = std::mem::transmute::<*mut (), Tester>(table::function(self.accessor));
        tester(self.subscripts, &1, &mut result, object, &self.origin, 0);
        result
    }

    /// Gives `take` the bytes of a scalar. `len` is told their address and says how many there are.
    #[inline(always)]
    unsafe fn get_scalar(
        &self,
        r: Routine,
        base: *mut u8,
        result_len: *mut usize,
        len: impl FnOnce(*const u8) -> usize,
        take: impl FnOnce(&[u8]),
    ) {
        let mut value: *mut u8 = null_mut();
        let is_allocated = self.get(base, (&raw mut value).cast(), result_len);
        if value.is_null() {
            crate::chain::absent(r, self.pe);
        }
        take(std::slice::from_raw_parts(value, len(value)));
        if is_allocated {
            libc::free(value.cast());
        }
    }

    /// Sets the elements from a scalar of `len` bytes, or from an array.
    #[inline(always)]
    unsafe fn put(&self, r: Routine, scalar: *const u8, len: usize, array: *const Descriptor, value_len: *const usize) {
        match self.nearby(r) {
            Some(base) if array.is_null() => self.set(base, scalar, value_len),
            Some(base) => self.put_array(r, base, array, value_len),
            None => {
                let is_intrinsic = value_len.is_null()
                    && array.as_ref().map_or(len < SHORTEST_WITH_ARRAY, |array| array.class < descriptor::DERIVED);
                let set = |base| match array.is_null() {
                    true => self.set(base, scalar, value_len),
                    false => self.put_array(r, base, array, value_len),
                };
                if !(is_intrinsic && mirror::write(r, self, !array.is_null(), set)) {
                    remote::put(r, self, scalar, len, array, value_len);
                }
            }
        }
    }

    /// A setter expects contiguous elements that are not the coarray's own.
    #[inline(never)]
    unsafe fn put_array(&self, r: Routine, base: *mut u8, array: *const Descriptor, value_len: *const usize) {
        let values = &mut Section::default();
        values.read(array, 0);
        // A pointer component may point anywhere.
        let may_overlap = self.pe == image().pe
            && ((*self.place).contents == Contents::Records || image().heap.contains(&values.base.addr()));
        if values.is_contiguous() && !may_overlap {
            return self.set(base, array.cast(), value_len);
        }
        let (mut packed, mut room) = (Buffer::packed(r, values), MaybeUninit::uninit());
        self.set(base, packed_like(array, packed.ptr(), &mut room).cast(), value_len);
    }

    /// Gives records that have come from the coarray components of their own.
    #[inline(always)]
    unsafe fn adopt(&self, r: Routine, records: *mut u8, element_len: usize, count: usize) {
        if (*self.place).contents == Contents::Records && crate::component::may_be_in(element_len) {
            crate::component::adopt(r, records, element_len * count, self.pe);
        }
    }
}

/// Describes contiguous elements at `base` that have the type and shape of `array`, and lower bounds of 1.
#[inline(always)]
unsafe fn packed_like(array: *const Descriptor, base: *mut u8, room: &mut MaybeUninit<Full>) -> *mut Descriptor {
    let packed = room.as_mut_ptr().cast::<Descriptor>();
    packed.write(*array);
    descriptor::describe(packed, base, 1, descriptor::bounds(array).iter().map(|bounds| bounds.count()));
    packed
}

/// The bytes of a scalar. For a string, the compiler gives the size of one character.
#[inline(always)]
unsafe fn scalar_len(size: usize, string_len: *const usize) -> usize {
    size * string_len.as_ref().copied().unwrap_or(1)
}

#[inline(always)]
unsafe fn copy_scalar(to: *mut u8, value: &[u8]) {
    match value.len() {
        4 => to.copy_from(value.as_ptr(), 4),
        8 => to.copy_from(value.as_ptr(), 8),
        len => to.copy_from(value.as_ptr(), len),
    }
}

entry! {
    "coindexed get" as r: fn get_from_remote(
        token: *const Place, descriptor: *const Descriptor, string_len: *const usize, index: i32, size: usize,
        scalar: *mut *mut u8, result_len: *mut usize, array: *mut Descriptor, _may_allocate: bool,
        accessor: i32, subscripts: *mut u8, len: usize,
        stat: *mut i32, team: *const Option<&'static Team>, number: *const i32,
    ) {
        if array.addr() | string_len.addr() | result_len.addr() | stat.addr() | team.addr() | number.addr() == 0
            && let Some((reference, base)) = Reference::common(r, token, descriptor, index, accessor, (subscripts, len))
        {
            return reference.get_scalar(r, base, null_mut(), |_| size, |value| copy_scalar(*scalar, value));
        }
        get_any(
            token, descriptor, string_len, index, size, scalar, result_len, array, r, accessor, subscripts, len, stat, team,
            number,
        );
    }
}

/// The arguments keep their places, so that the entry need not move them.
#[inline(never)]
unsafe fn get_any(
    token: *const Place,
    descriptor: *const Descriptor,
    string_len: *const usize,
    index: i32,
    size: usize,
    scalar: *mut *mut u8,
    result_len: *mut usize,
    array: *mut Descriptor,
    r: Routine,
    accessor: i32,
    subscripts: *mut u8,
    len: usize,
    stat: *mut i32,
    team: *const Option<&'static Team>,
    number: *const i32,
) {
    let pe = match token.as_ref().map(|place| place.contents) {
        Some(Contents::Subscripts(pe)) => Ok(pe),
        _ => team::select(index, team, number),
    };
    let Some(pe) = Status::of(stat).report(r, pe) else { return };
    let reference = Reference::new(r, token, descriptor, string_len, pe, accessor, subscripts, len);
    if !array.is_null() {
        return get_array(r, &reference, array, result_len);
    }
    let room = scalar_len(size, result_len);
    let take = |value: &[u8]| {
        // A string of deferred length may be longer than the compiler's variable.
        if value.len() > room {
            *scalar = long_string(value.len());
        }
        copy_scalar(*scalar, value);
    };
    let get = |base| reference.get_scalar(r, base, result_len, |_| scalar_len(size, result_len), take);
    match reference.nearby(r) {
        Some(base) => get(base),
        None if size < SHORTEST_WITH_ARRAY && mirror::read(r, &reference, get) => {}
        None => remote::get_scalar(r, &reference, size, true, result_len, take),
    }
    if result_len.is_null() {
        reference.adopt(r, *scalar, size, 1);
    }
}

/// Room that lasts through the statement, which the compiler will not free.
#[cold]
fn long_string(len: usize) -> *mut u8 {
    const IN_ONE_STATEMENT: usize = 32;
    thread_local!(static RECENT: std::cell::RefCell<std::collections::VecDeque<Vec<u32>>> = Default::default());
    RECENT.with_borrow_mut(|recent| {
        recent.truncate(IN_ONE_STATEMENT);
        recent.push_front(Vec::with_capacity(len.div_ceil(4)));
        recent[0].as_mut_ptr().cast()
    })
}

#[inline(never)]
unsafe fn get_array(r: Routine, reference: &Reference, array: *mut Descriptor, result_len: *mut usize) {
    let get = |base| {
        if (*array).base.is_null() {
            reference.get(base, array.cast(), result_len);
            return;
        } else if (*array).class == descriptor::DERIVED {
            // A getter frees the components of the elements that it replaces, though the compiler's temporary is undefined.
            (*array).base.write_bytes(0, Section::of(array, 0).len());
        }
        // A getter may take the lower bounds to be 1, though those of that temporary are 0.
        let mut room = MaybeUninit::uninit();
        let result = packed_like(array, (*array).base, &mut room);
        reference.get(base, result.cast(), result_len);
        (*array).base = (*result).base;
    };
    match reference.nearby(r) {
        Some(base) => get(base),
        None if mirror::read(r, reference, get) => {}
        None => remote::get_array(r, reference, array, result_len),
    }
}

entry! {
    "coindexed put" as r: fn send_to_remote(
        token: *const Place, descriptor: *const Descriptor, string_len: *const usize, index: i32, size: usize,
        scalar: *const u8, value_len: *const usize, array: *const Descriptor,
        accessor: i32, subscripts: *mut u8, len: usize,
        stat: *mut i32, team: *const Option<&'static Team>, number: *const i32,
    ) {
        if array.addr() | string_len.addr() | value_len.addr() | stat.addr() | team.addr() | number.addr() == 0
            && let Some((reference, base)) = Reference::common(r, token, descriptor, index, accessor, (subscripts, len))
        {
            return reference.set(base, scalar, null());
        }
        put_any(
            token, descriptor, string_len, index, size, scalar, value_len, array, accessor, subscripts, len, stat, team, number,
            r,
        );
    }
}

/// As for `get_any`.
#[inline(never)]
unsafe fn put_any(
    token: *const Place,
    descriptor: *const Descriptor,
    string_len: *const usize,
    index: i32,
    size: usize,
    scalar: *const u8,
    value_len: *const usize,
    array: *const Descriptor,
    accessor: i32,
    subscripts: *mut u8,
    len: usize,
    stat: *mut i32,
    team: *const Option<&'static Team>,
    number: *const i32,
    r: Routine,
) {
    let Some(pe) = Status::of(stat).report(r, team::select(index, team, number)) else { return };
    let reference = Reference::new(r, token, descriptor, string_len, pe, accessor, subscripts, len);
    reference.put(r, scalar, scalar_len(size, value_len), array, value_len);
}

/// Assigns the elements of one reference to those of another.
unsafe fn copy(r: Routine, to: &Reference, from: &Reference, size: usize, is_scalar: bool) {
    let mut string_len = from.string_len.as_ref().or(to.string_len.as_ref()).copied();
    let value_len = string_len.as_mut().map_or(null_mut(), std::ptr::from_mut);
    if !is_scalar {
        let mut array = Full::default();
        get_array(r, from, array.as_mut_ptr(), value_len);
        to.put(r, null(), 0, array.as_ptr(), value_len);
        return libc::free(array.head.base.cast());
    }
    let put = |value: &[u8]| to.put(r, value.as_ptr(), value.len(), null(), value_len);
    // The compiler gives a wrong size for an element of an array.
    let is_exact = !value_len.is_null();
    match from.nearby(r) {
        Some(base) if is_exact => from.get_scalar(r, base, value_len, |_| scalar_len(size, value_len), put),
        Some(base) => {
            let element_len = (*from.place.cast::<Coarray>()).element_len;
            let mapped =
                Place { base: base.wrapping_sub(from.base().addr() - (*from.place).base.addr()), ..*from.place };
            from.get_scalar(r, base, value_len, |value| remote::len_around(value, size, mapped, element_len), put);
        }
        None => remote::get_scalar(r, from, size, is_exact, value_len, put),
    }
}

entry! {
    "coindexed copy" as r: fn transfer_between_remotes(
        to_token: *const Place, to_descriptor: *const Descriptor, to_string_len: *const usize, to_index: i32,
        to_accessor: i32, to_subscripts: *mut u8, to_len: usize,
        token: *const Place, descriptor: *const Descriptor, string_len: *const usize, index: i32,
        accessor: i32, subscripts: *mut u8, len: usize, size: usize, is_scalar: bool, to_stat: *mut i32, stat: *mut i32,
        to_team: *const Option<&'static Team>, to_number: *const i32,
        team: *const Option<&'static Team>, number: *const i32,
    ) {
        let Some(to_pe) = Status::of(to_stat).report(r, team::select(to_index, to_team, to_number)) else { return };
        let Some(pe) = Status::of(stat).report(r, team::select(index, team, number)) else { return };
        let to = Reference::new(r, to_token, to_descriptor, to_string_len, to_pe, to_accessor, to_subscripts, to_len);
        copy(r, &to, &Reference::new(r, token, descriptor, string_len, pe, accessor, subscripts, len), size, is_scalar);
    }
}

entry! {
    /// Only the left side has a team.
    "coindexed copy" as r: fn transfer_between_remotes_before_16(
        to_token: *const Place, to_descriptor: *const Descriptor, to_string_len: *const usize, to_index: i32,
        to_accessor: i32, to_subscripts: *mut u8, to_len: usize,
        token: *const Place, descriptor: *const Descriptor, string_len: *const usize, index: i32,
        accessor: i32, subscripts: *mut u8, len: usize, size: usize, is_scalar: bool, to_stat: *mut i32, stat: *mut i32,
        to_team: *const Option<&'static Team>, to_number: *const i32,
    ) {
        let Some(to_pe) = Status::of(to_stat).report(r, team::select(to_index, to_team, to_number)) else { return };
        let Some(pe) = Status::of(stat).report(r, team::current().pe(index)) else { return };
        let to = Reference::new(r, to_token, to_descriptor, to_string_len, to_pe, to_accessor, to_subscripts, to_len);
        copy(r, &to, &Reference::new(r, token, descriptor, string_len, pe, accessor, subscripts, len), size, is_scalar);
    }
}

unsafe fn is_present(
    r: Routine,
    token: *const Coarray,
    index: i32,
    accessor: i32,
    subscripts: (*mut u8, usize),
    is_16: bool,
) -> i32 {
    let Some(coarray) = token.as_ref() else { return 0 };
    let (pe, descriptor) = (or_fail(r, team::current().pe(index)), coarray.descriptor());
    let is_scalar =
        descriptor.as_ref().map_or(coarray.place.len == coarray.element_len, |descriptor| descriptor.rank == 0);
    let descriptor = if is_scalar { null() } else { descriptor };
    let reference = Reference::new(r, token.cast(), descriptor, null(), pe, accessor, subscripts.0, subscripts.1);
    if pe == image().pe {
        reference.test(reference.base(), is_16 && is_scalar)
    } else {
        remote::test(r, &reference, is_16 && is_scalar)
    }
}

entry! {
    "allocated" as r: fn is_present_on_remote(
        token: *const Coarray, index: i32, accessor: i32, subscripts: *mut u8, len: usize,
    ) -> i32 {
        is_present(r, token, index, accessor, (subscripts, len), true)
    }
}

entry! {
    "allocated" as r: fn is_present_on_remote_before_16(
        token: *const Coarray, index: i32, accessor: i32, subscripts: *mut u8, len: usize,
    ) -> i32 {
        is_present(r, token, index, accessor, (subscripts, len), false)
    }
}
