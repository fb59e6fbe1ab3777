//! An MPI library in the same program, which may share our launcher. Its `PMPI_` names keep our calls out of profiles.

use std::ffi::{CStr, c_char, c_int, c_void};

use crate::libraries::{self, Loaded};

/// `MPI_COMM_WORLD` in MPICH and its relatives, and in the standard's own ABI.
const MPICH_WORLD: usize = 0x4400_0000;
const STANDARD_WORLD: usize = 0x101;
/// The largest `MPI_MAX_LIBRARY_VERSION_STRING`.
const LONGEST_VERSION: usize = 8192;

type Question = unsafe extern "C" fn(*mut c_int) -> c_int;

pub struct Mpi {
    library: Loaded,
    initialized: Question,
    finalized: Question,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    OpenMpi { major: u32 },
    Mpich,
    Other,
}

pub fn has_started() -> bool {
    Mpi::find().is_some_and(|mpi| mpi.has_started())
}

pub fn has_ended() -> bool {
    Mpi::find().is_some_and(|mpi| mpi.has_ended())
}

pub fn is_running() -> bool {
    Mpi::find().is_some_and(|mpi| mpi.is_running())
}

fn ask(question: Question) -> bool {
    let mut answer = 0;
    // SAFETY: the MPI standard allows both questions at any time and from any thread.
    unsafe { question(&mut answer) == 0 && answer != 0 }
}

impl Mpi {
    pub fn find() -> Option<Mpi> {
        let library = libraries::find("libmpi", c"PMPI_Initialized").unwrap_or_else(Loaded::program);
        // SAFETY: the MPI standard gives both functions this type.
        let (initialized, finalized) =
            unsafe { (library.get(c"PMPI_Initialized").ok()?, library.get(c"PMPI_Finalized").ok()?) };
        Some(Mpi { library, initialized, finalized })
    }

    pub fn has_started(&self) -> bool {
        ask(self.initialized)
    }

    pub fn has_ended(&self) -> bool {
        ask(self.finalized)
    }

    pub fn is_running(&self) -> bool {
        self.has_started() && !self.has_ended()
    }

    /// Whether the library, or one that it depends on, defines the symbol.
    pub fn links(&self, symbol: &CStr) -> bool {
        self.library.defines(symbol)
    }

    /// The library's account of itself and of how it was built.
    pub fn description(&self) -> String {
        type Describe = unsafe extern "C" fn(*mut c_char, *mut c_int) -> c_int;
        let mut text = vec![0u8; LONGEST_VERSION + 1];
        // SAFETY: the standard gives the function this type and allows it at any time, and the text has room.
        unsafe {
            if let Ok(describe) = self.library.get::<Describe>(c"PMPI_Get_library_version") {
                describe(text.as_mut_ptr().cast(), &mut 0);
            }
        }
        CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn family(&self) -> Family {
        let description = self.description();
        if let Some(version) = description.strip_prefix("Open MPI v") {
            Family::OpenMpi { major: version.split('.').next().and_then(|major| major.parse().ok()).unwrap_or(0) }
        } else if ["MPICH", "MVAPICH", "Intel(R) MPI"].iter().any(|name| description.contains(name)) {
            Family::Mpich
        } else {
            Family::Other
        }
    }

    fn has_standard_abi(&self) -> bool {
        type Version = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
        let mut major = -1;
        // SAFETY: the standard gives the function this type, and allows it at any time.
        unsafe {
            if let Ok(version) = self.library.get::<Version>(c"PMPI_Abi_get_version") {
                version(&mut major, &mut 0);
            }
        }
        major > 0
    }

    fn world(&self) -> Option<usize> {
        if self.has_standard_abi() {
            return Some(STANDARD_WORLD);
        }
        // SAFETY: only the address is used.
        let address = |library: &Loaded| unsafe { library.get::<*const c_void>(c"ompi_mpi_comm_world") }.ok();
        match self.family() {
            // An executable that names the object holds the copy that is in use.
            Family::OpenMpi { .. } => Some(address(&Loaded::program()).or_else(|| address(&self.library))?.addr()),
            Family::Mpich => Some(MPICH_WORLD),
            Family::Other => None,
        }
    }

    /// The rank and size in `MPI_COMM_WORLD`, while a library that we know is running. Only for the program's own
    /// threads: another could meet `MPI_Finalize`, after which the calls are fatal.
    pub fn place(&self) -> Option<(usize, usize)> {
        type Query = unsafe extern "C" fn(usize, *mut c_int) -> c_int;
        let world = self.is_running().then(|| self.world())??;
        let query = |name| {
            let mut answer = -1;
            // SAFETY: a communicator is an int or a pointer, and either travels in the same register.
            unsafe { self.library.get::<Query>(name).ok()?(world, &mut answer) };
            usize::try_from(answer).ok()
        };
        query(c"PMPI_Comm_rank").zip(query(c"PMPI_Comm_size"))
    }
}
