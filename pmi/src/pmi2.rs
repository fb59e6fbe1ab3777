//! The PMI-2 client, through the site's `libpmi2`: the only way to Cray's launchers, and under Slurm the way to share a
//! socket with an MPI that uses that library. It calls only functions that Slurm's and Cray's both have.

use std::ffi::{CStr, CString, OsStr, c_char, c_int};
use std::ptr;
use std::sync::OnceLock;

use crate::libraries::{self, Loaded};
use crate::mpi::{self, Mpi};
use crate::relay::Relay;
use crate::socket::Socket;
use crate::text::TextStore;
use crate::{Error, Gather, Launcher, store};

pub const PREFIX: &str = "libpmi2";
pub const FILE: &str = "libpmi2.so.0";
const LONGEST_VALUE: usize = 1024;
const ANY_SOURCE: c_int = -1;
const WHOLE_JOB: c_int = 1;

pub struct Library {
    pub is_crays: bool,
    init: unsafe extern "C" fn(*mut c_int, *mut c_int, *mut c_int, *mut c_int) -> c_int,
    initialized: unsafe extern "C" fn() -> c_int,
    job_id: unsafe extern "C" fn(*mut c_char, c_int) -> c_int,
    put: unsafe extern "C" fn(*const c_char, *const c_char) -> c_int,
    fence: unsafe extern "C" fn() -> c_int,
    get: unsafe extern "C" fn(*const c_char, c_int, *const c_char, *mut c_char, c_int, *mut c_int) -> c_int,
    abort: unsafe extern "C" fn(c_int, *const c_char) -> c_int,
    finalize: unsafe extern "C" fn() -> c_int,
}

impl Library {
    /// The one that the program or its MPI has loaded.
    pub fn find() -> Option<Library> {
        Library::new(&libraries::find(PREFIX, c"PMI2_Init")?).ok()
    }

    pub fn load(file: &OsStr) -> Result<Library, Error> {
        // SAFETY: it is the launcher's own library, and is never unloaded.
        Library::new(&unsafe { Loaded::open(file, libc::RTLD_NOW | libc::RTLD_GLOBAL) }?)
    }

    fn new(library: &Loaded) -> Result<Library, Error> {
        // SAFETY: the types are those of pmi2.h.
        unsafe {
            Ok(Library {
                is_crays: library.defines(c"PMI_CRAY_Get_app_size"),
                init: library.get(c"PMI2_Init")?,
                initialized: library.get(c"PMI2_Initialized")?,
                job_id: library.get(c"PMI2_Job_GetId")?,
                put: library.get(c"PMI2_KVS_Put")?,
                fence: library.get(c"PMI2_KVS_Fence")?,
                get: library.get(c"PMI2_KVS_Get")?,
                abort: library.get(c"PMI2_Abort")?,
                finalize: library.get(c"PMI2_Finalize")?,
            })
        }
    }

    pub fn has_started(&self) -> bool {
        // SAFETY: it may be called at any time.
        unsafe { (self.initialized)() != 0 }
    }

    /// Returns the rank and the size.
    fn start(&self) -> Result<(usize, usize), Error> {
        let (mut size, mut rank) = (-1, -1);
        // SAFETY: all four are writable.
        check("PMI2_Init", unsafe { (self.init)(&mut 0, &mut size, &mut rank, &mut 0) })?;
        // Slurm's library starts without its launcher too, but then cannot name the job.
        // SAFETY: the name has the room that is stated.
        let status = unsafe { (self.job_id)([0; LONGEST_VALUE].as_mut_ptr(), LONGEST_VALUE as c_int) };
        if status != 0 || !(0..size).contains(&rank) {
            return Err(Error(format!("the {FILE} on the library path is not this launcher's")));
        }
        Ok((rank as usize, size as usize))
    }
}

/// What lies between the library and the launcher.
pub enum Route {
    /// Connections that the library has made itself.
    Own,
    /// The descriptor in `PMI_FD`, on which the library writes whatever it has become.
    Inherited(Socket),
    Relayed(Relay),
    Lost,
}

pub struct Client {
    library: Library,
    rank: usize,
    size: usize,
    /// Whether we started the library, and so have to say goodbye.
    started_it: bool,
    pub route: Route,
}

impl Client {
    /// `announced` is the rank and size in the environment. A library that has started cannot be asked for them.
    pub fn open(library: Library, announced: Option<(usize, usize)>) -> Result<Client, Error> {
        let started_it = !library.has_started();
        let (rank, size) = if started_it {
            library.start()?
        } else {
            let place = announced.or_else(|| Mpi::find()?.place());
            place
                .ok_or_else(|| Error::new("another library has started PMI-2, and PMI_RANK and PMI_SIZE are not set"))?
        };
        Ok(Client { library, rank, size, started_it, route: Route::Own })
    }

    /// Whether the library can reach the launcher, with no thread in between that the process's end would cut short.
    fn clear_route(&mut self) -> bool {
        self.route = match std::mem::replace(&mut self.route, Route::Lost) {
            Route::Relayed(relay) => relay.withdraw().map_or(Route::Lost, Route::Inherited),
            Route::Inherited(socket) if socket.stream().is_err() => Route::Lost,
            route => route,
        };
        !matches!(self.route, Route::Lost)
    }
}

fn check(call: &str, status: c_int) -> Result<(), Error> {
    if status == 0 { Ok(()) } else { Err(Error(format!("{call} failed with status {status}"))) }
}

fn c_string(word: &str) -> CString {
    CString::new(word).expect("keys and values are printable")
}

impl TextStore for Client {
    fn put(&mut self, key: &str, value: &str) -> Result<(), Error> {
        // SAFETY: both strings outlive the call.
        check("PMI2_KVS_Put", unsafe { (self.library.put)(c_string(key).as_ptr(), c_string(value).as_ptr()) })
    }

    fn fence(&mut self) -> Result<(), Error> {
        // SAFETY: the library has started.
        check("PMI2_KVS_Fence", unsafe { (self.library.fence)() })
    }

    fn get(&mut self, key: &str) -> Result<Option<String>, Error> {
        let (key, mut value) = (c_string(key), [0u8; LONGEST_VALUE + 1]);
        let (start, room) = (value.as_mut_ptr().cast(), LONGEST_VALUE as c_int);
        // SAFETY: no job's name means our own, and the value has the room that is stated.
        let status = unsafe { (self.library.get)(ptr::null(), ANY_SOURCE, key.as_ptr(), start, room, &mut 0) };
        let value = CStr::from_bytes_until_nul(&value).unwrap_or_default();
        Ok((status == 0).then(|| value.to_string_lossy().into_owned()))
    }
}

impl Launcher for Client {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn all_gather(&mut self, gather: &Gather) -> Result<Vec<Vec<u8>>, Error> {
        store::all_gather(self, self.rank, self.size, gather)
    }

    fn fence(&mut self) -> Result<(), Error> {
        if !self.clear_route() || !self.library.has_started() {
            return Err(Error::new("the connection to the launcher has been closed"));
        }
        TextStore::fence(self)
    }

    fn abort(&mut self, status: i32) {
        static STATUS: OnceLock<i32> = OnceLock::new();
        extern "C" fn exit_at_once() {
            // SAFETY: `_exit` has no preconditions.
            unsafe { libc::_exit(*STATUS.wait()) }
        }
        if self.clear_route() && self.library.has_started() {
            STATUS.get_or_init(|| status);
            // SAFETY: the library has started. It calls `exit`, and the last handler to be registered runs first, so
            // the program's own, which may wait for other PEs, never do.
            unsafe {
                libc::atexit(exit_at_once);
                (self.library.abort)(WHOLE_JOB, c"OpenSHMEM ended the job".as_ptr());
            }
        }
    }

    fn finalize(&mut self) {
        // While MPI runs, the goodbye is its to say.
        if self.started_it && !mpi::is_running() && self.clear_route() && self.library.has_started() {
            // SAFETY: this pairs with the PMI2_Init in `open`.
            unsafe { (self.library.finalize)() };
        }
    }
}
