//! What each function of this crate means to the tools.
//!
//! The generator turns the names of the modules, functions and parameters into the three types below. So the build fails
//! when the tools use a name that has gone, and when a function has a parameter that its kind does not
//! [know](Kind::knows). A function that is not listed here is still profiled and shown when it fails, and no operation
//! is held back across it.

pub use self::names::{Function, Module, Parameter};
use self::{Function as F, Module as M, Parameter as P};

#[expect(dead_code, reason = "the routines that start and end a job have no twin")]
mod names {
    include!(concat!(env!("OUT_DIR"), "/names.rs"));
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// With a signal or without.
    Put,
    Get,
    /// Signals too.
    Atomic,
    /// The extensions' puts, gets and accumulates.
    Section,
    Fence,
    Quiet,
    /// Completes the default context, then meets other PEs.
    Barrier,
    /// Meets other PEs, and completes nothing.
    Collective,
    /// Allocates or frees, with a barrier unless it does nothing.
    Heap,
    /// Allocates or frees a block of a team, a group or one PE.
    Block,
    Wait,
    Lock,
    Unlock,
    CreateContext,
    Pointer,
    /// Neither communicates nor waits.
    Local,
    Other,
}

impl Function {
    #[rustfmt::skip]
    pub const fn kind(self) -> Kind {
        match (self.module(), self) {
            (_, F::RmaP | F::RmaPut | F::RmaPutNbi | F::RmaIput | F::RmaIbput) => Kind::Put,
            (_, F::SignalPutSignal | F::SignalPutSignalNbi) => Kind::Put,
            (_, F::RmaG | F::RmaGet | F::RmaGetNbi | F::RmaIget | F::RmaIbget) => Kind::Get,
            (M::Atomic, _) | (_, F::SignalSet | F::SignalAdd) => Kind::Atomic,
            (_, F::ArrayRequestTest | F::ArrayRequestWait) | (M::Job, _) => Kind::Other,
            (M::Array, _) => Kind::Section,
            (_, F::ContextFence) => Kind::Fence,
            (_, F::ContextQuiet | F::ContextPeQuiet | F::ContextDestroy) => Kind::Quiet,
            (_, F::CollectiveBarrierAll | F::ActiveSetBarrier) => Kind::Barrier,
            (M::Collective | M::ActiveSet | M::PrivateMovement | M::PrivateReduction, _) => Kind::Collective,
            (_, F::TeamSplitStrided | F::TeamSplit2d | F::GroupSplitColor | F::GroupSplitLeaders) => Kind::Collective,
            (_, F::GridCreate | F::GridSplit | F::GridHaloCreate) => Kind::Collective,
            (_, F::MemoryMalloc | F::MemoryMallocWithHints | F::MemoryCalloc | F::MemoryAlign) => Kind::Heap,
            (_, F::MemoryRealloc | F::MemoryFree) => Kind::Heap,
            (_, F::GroupLocalMalloc | F::GroupGroupMalloc | F::GroupTeamMalloc) => Kind::Block,
            (_, F::GroupLocalFree | F::GroupGroupFree | F::GroupTeamFree) => Kind::Block,
            (M::Wait, _) | (_, F::SignalFetch | F::SignalWaitUntil) => Kind::Wait,
            (_, F::LockSetLock | F::LockTestLock | F::LockSetLockAt | F::LockTestLockAt) => Kind::Lock,
            (_, F::LockClearLock | F::LockClearLockAt) => Kind::Unlock,
            (_, F::ContextCreate | F::ContextTeamCreate) => Kind::CreateContext,
            (_, F::MemoryPointer | F::MemoryTeamPointer) => Kind::Pointer,
            (_, F::ContextGetTeam | F::ContextSessionStart | F::ContextSessionStop) => Kind::Local,
            (_, F::TeamMyPe | F::TeamNPes | F::TeamTranslatePe | F::TeamGetConfig) => Kind::Local,
            (_, F::MemoryAddrAccessible | F::GroupHostOf | F::GroupNHosts | F::GridPickDims) => Kind::Local,
            (_, F::GridTeam | F::GridDims | F::GridCoords | F::GridPe | F::GridNeighbor) => Kind::Local,
            (M::Rma | M::Signal | M::Lock, _) => panic!("give the new function a kind in tools/meaning.rs"),
            _ => Kind::Other,
        }
    }

    /// Whether it only meets other PEs or releases something, which a job that is exiting can do without.
    #[rustfmt::skip]
    pub fn only_tidies(self) -> bool {
        matches!(self.kind(), Kind::Barrier | Kind::Unlock) || matches!(self,
            F::CollectiveSyncAll | F::CollectiveSync | F::ActiveSetSync | F::GroupSyncPes
            | F::MemoryFree | F::GroupLocalFree | F::GroupGroupFree | F::GroupTeamFree
            | F::TeamDestroy | F::ContextDestroy | F::GridDestroy | F::GridHaloDestroy)
    }

    /// Whether its `source` is on the target, and not its `dest`.
    pub fn reads_target(self) -> bool {
        let sections = [F::ArrayGetNd, F::ArrayGetNdNb, F::ArrayGetIndexed, F::ArrayGetIndexedNb];
        self.kind() == Kind::Get
            || sections.contains(&self)
            || [F::AtomicFetch, F::AtomicFetchNbi, F::AtomicOldFetch].contains(&self)
    }
}

impl Kind {
    /// Whether the tools take a parameter of this name into account, or know that they need not.
    #[rustfmt::skip]
    pub const fn knows(self, parameter: Parameter) -> bool {
        match self {
            Kind::Put | Kind::Get => matches!(parameter,
                P::Ctx | P::Dest | P::Source | P::Value | P::Nelems | P::Dst | P::Sst | P::Bsize | P::Nblocks | P::Pe
                | P::SigAddr | P::Signal | P::SigOp),
            Kind::Atomic => matches!(parameter,
                P::Ctx | P::Fetch | P::Dest | P::Source | P::Cond | P::Value | P::SigAddr | P::Signal | P::Pe),
            Kind::Section => matches!(parameter,
                P::Ctx | P::Dest | P::Source | P::Scale | P::Nelems | P::Ndims | P::Counts | P::Dst | P::Sst
                | P::Indices | P::Bsize | P::Nblocks | P::Pe | P::Request),
            Kind::Fence | Kind::Quiet => matches!(parameter, P::Ctx | P::TargetPes | P::Npes),
            Kind::Barrier | Kind::Collective => matches!(parameter,
                // Who takes part.
                P::Team | P::Parent | P::ParentTeam | P::Grid | P::PeStart | P::LogPeStride | P::PeSize | P::Psync
                // Buffers, and their sizes.
                | P::Dest | P::Source | P::Nelems | P::Nreduce | P::Size | P::PeRoot | P::Dst | P::Sst
                | P::DestOffsets | P::DestCounts | P::SourceOffsets | P::SourceCounts
                | P::DestLocations | P::SourceLocations | P::Nsums | P::Nterms | P::X | P::Y | P::Faces | P::Nfaces
                // Only compared.
                | P::Start | P::Stride | P::Xrange
                // Only shown.
                | P::Pwrk | P::Op | P::User | P::Color | P::Key | P::Config | P::ConfigMask | P::NewTeam
                | P::XaxisConfig | P::XaxisMask | P::XaxisTeam | P::YaxisConfig | P::YaxisMask | P::YaxisTeam
                | P::Ndims | P::Dims | P::Periodic | P::Block | P::Subgrid | P::Halo),
            Kind::Heap => matches!(parameter, P::Size | P::Count | P::Alignment | P::Hints | P::Ptr),
            Kind::Block => matches!(parameter, P::Team | P::Bytes | P::Ptrs | P::Ptr | P::Mine),
            Kind::Wait => matches!(parameter,
                P::Ivar | P::Ivars | P::SigAddr | P::Nelems | P::Indices | P::Status | P::Cmp | P::CmpValue
                | P::CmpValues),
            Kind::Lock | Kind::Unlock => matches!(parameter, P::Lock | P::Pe),
            Kind::CreateContext => matches!(parameter, P::Team | P::Options | P::Ctx),
            Kind::Pointer => matches!(parameter, P::Team | P::Dest | P::Pe),
            Kind::Local | Kind::Other => true,
        }
    }
}
