//! The PMIx client: Open MPI's `mpirun` and `srun --mpi=pmix`. The library is loaded on demand, and the layouts
//! here hold for its 64-bit versions 3.2 to 6.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr;

use crate::libraries::Loaded;
use crate::store::{self, Store};
use crate::{Error, Gather, Launcher, Speakers};

const LIBRARY: &str = "libpmix.so.2";
const RANK_WILDCARD: u32 = u32::MAX - 1;
const SCOPE_GLOBAL: u8 = 3;
const TYPE_BOOL: u16 = 1;
const TYPE_UINT32: u16 = 14;
const TYPE_BYTES: u16 = 27;

#[repr(C)]
#[derive(Clone, Copy)]
struct Proc {
    namespace: [u8; 256],
    rank: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Bytes {
    start: *mut u8,
    len: usize,
}

#[repr(C)]
union Data {
    flag: bool,
    uint32: u32,
    bytes: Bytes,
    largest: [u64; 3],
}

#[repr(C)]
struct Value {
    kind: u16,
    data: Data,
}

#[repr(C)]
struct Info {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

const _: () = assert!(size_of::<Proc>() == 260 && size_of::<Value>() == 32 && size_of::<Info>() == 552);

struct Functions {
    init: unsafe extern "C" fn(*mut Proc, *const Info, usize) -> c_int,
    put: unsafe extern "C" fn(u8, *const c_char, *mut Value) -> c_int,
    commit: unsafe extern "C" fn() -> c_int,
    fence: unsafe extern "C" fn(*const Proc, usize, *const Info, usize) -> c_int,
    get: unsafe extern "C" fn(*const Proc, *const c_char, *const Info, usize, *mut *mut Value) -> c_int,
    abort: unsafe extern "C" fn(c_int, *const c_char, *const Proc, usize) -> c_int,
    finalize: unsafe extern "C" fn(*const Info, usize) -> c_int,
    error_string: unsafe extern "C" fn(c_int) -> *const c_char,
}

impl Functions {
    fn load() -> Result<Functions, Error> {
        // SAFETY: the types are those of pmix.h, and the library is never unloaded. Its plugins need its symbols
        // to be global.
        unsafe {
            let library = Loaded::open(LIBRARY.as_ref(), libc::RTLD_NOW | libc::RTLD_GLOBAL)?;
            Ok(Functions {
                init: library.get(c"PMIx_Init")?,
                put: library.get(c"PMIx_Put")?,
                commit: library.get(c"PMIx_Commit")?,
                fence: library.get(c"PMIx_Fence")?,
                get: library.get(c"PMIx_Get")?,
                abort: library.get(c"PMIx_Abort")?,
                finalize: library.get(c"PMIx_Finalize")?,
                error_string: library.get(c"PMIx_Error_string")?,
            })
        }
    }

    fn check(&self, call: &str, status: c_int) -> Result<(), Error> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: the function returns a static string for any status.
        let name = unsafe { CStr::from_ptr((self.error_string)(status)) }.to_string_lossy();
        Err(Error(format!("{call} failed with {name} ({status})")))
    }
}

pub struct Client {
    pmix: Functions,
    me: Proc,
    size: usize,
}

/// What `PMIx_Get` gave, copied out.
enum Fetched {
    Number(u32),
    Bytes(Vec<u8>),
    Other,
}

impl Client {
    pub fn open() -> Result<Client, Error> {
        let advice = format!("add the folder of the launcher's own {LIBRARY} to LD_LIBRARY_PATH, or use oshrun");
        let pmix =
            Functions::load().map_err(|error| Error(format!("the launcher speaks PMIx, but {error}: {advice}")))?;
        let mut me = Proc { namespace: [0; 256], rank: 0 };
        // SAFETY: `me` is writable, and there are no directives.
        let status = unsafe { (pmix.init)(&mut me, ptr::null(), 0) };
        pmix.check("PMIx_Init", status).map_err(|error| Error(format!("{error}: {advice}")))?;
        let mut client = Client { pmix, me, size: 0 };
        match client.fetch(RANK_WILDCARD, c"pmix.job.size")? {
            Fetched::Number(size) if me.rank < size => client.size = size as usize,
            _ => return Err(Error::new("the PMIx server gave no usable job size")),
        }
        Ok(client)
    }

    fn fetch(&self, rank: u32, key: &CStr) -> Result<Fetched, Error> {
        let mut value = ptr::null_mut();
        // SAFETY: the arguments outlive the call. On success `value` is ours, from malloc, as is a byte object's
        // payload; `kind` says which member of the union is set.
        unsafe {
            let status = (self.pmix.get)(&Proc { rank, ..self.me }, key.as_ptr(), ptr::null(), 0, &mut value);
            self.pmix.check("PMIx_Get", status)?;
            let fetched = match value.as_ref() {
                Some(Value { kind: TYPE_UINT32, data }) => Fetched::Number(data.uint32),
                Some(Value { kind: TYPE_BYTES, data }) if !data.bytes.start.is_null() => {
                    let copy = std::slice::from_raw_parts(data.bytes.start, data.bytes.len).to_vec();
                    libc::free(data.bytes.start.cast());
                    Fetched::Bytes(copy)
                }
                Some(Value { kind: TYPE_BYTES, .. }) => Fetched::Bytes(Vec::new()),
                _ => Fetched::Other,
            };
            libc::free(value.cast());
            Ok(fetched)
        }
    }
}

fn full_key(key: &str) -> Result<CString, Error> {
    CString::new(format!("ferrite.{key}")).map_err(|error| Error(format!("bad key {key:?}: {error}")))
}

impl Store for Client {
    const FAN_IN: usize = store::PMIX_FAN_IN;

    fn put(&mut self, _rank: usize, key: &str, value: &[u8]) -> Result<(), Error> {
        let mut data = Data { largest: [0; 3] };
        data.bytes = Bytes { start: value.as_ptr().cast_mut(), len: value.len() };
        let key = full_key(key)?;
        // SAFETY: the library copies the key and the bytes, and changes neither.
        let status = unsafe { (self.pmix.put)(SCOPE_GLOBAL, key.as_ptr(), &mut Value { kind: TYPE_BYTES, data }) };
        self.pmix.check("PMIx_Put", status)
    }

    fn fence(&mut self) -> Result<(), Error> {
        let mut data = Data { largest: [0; 3] };
        data.flag = true;
        let mut collect = Info { key: [0; 512], flags: 0, value: Value { kind: TYPE_BOOL, data } };
        let name = b"pmix.collect";
        collect.key[..name.len()].copy_from_slice(name);
        // SAFETY: the library is initialised.
        self.pmix.check("PMIx_Commit", unsafe { (self.pmix.commit)() })?;
        // SAFETY: no list of processes means the whole job, and `collect` outlives the call.
        self.pmix.check("PMIx_Fence", unsafe { (self.pmix.fence)(ptr::null(), 0, &collect, 1) })
    }

    fn get(&mut self, rank: usize, key: &str) -> Result<Vec<u8>, Error> {
        match self.fetch(rank as u32, &full_key(key)?) {
            Ok(Fetched::Bytes(bytes)) => Ok(bytes),
            Ok(_) => Err(Error::missing(rank, key)),
            Err(cause) => Err(Error(format!("{} ({cause})", Error::missing(rank, key)))),
        }
    }
}

impl Launcher for Client {
    fn rank(&self) -> usize {
        self.me.rank as usize
    }

    fn size(&self) -> usize {
        self.size
    }

    fn all_gather(&mut self, gather: &Gather) -> Result<Vec<Vec<u8>>, Error> {
        if matches!(gather.speakers, Speakers::Known([])) {
            // SAFETY: no list of processes means the whole job, and with no directive no values are collected.
            let status = unsafe { (self.pmix.fence)(ptr::null(), 0, ptr::null(), 0) };
            return self.pmix.check("PMIx_Fence", status).map(|()| Vec::new());
        }
        store::all_gather(self, self.rank(), self.size, gather)
    }

    fn abort(&mut self, status: i32) {
        // SAFETY: no list of processes means the whole job.
        unsafe { (self.pmix.abort)(status, c"OpenSHMEM ended the job".as_ptr(), ptr::null(), 0) };
    }

    fn finalize(&mut self) {
        // SAFETY: this pairs with the PMIx_Init in `open`.
        unsafe { (self.pmix.finalize)(ptr::null(), 0) };
    }
}
