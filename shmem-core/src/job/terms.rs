//! What PE 0 tells every PE before anything else.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use rustix::rand::{GetRandomFlags, getrandom};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::memory::sizing::Grouping;
use crate::settings::{DEFAULT_NETWORK_TIMEOUT, Settings};

/// The version, and a hash of the runtime's sources. PEs read each other's memory and messages with no translation, so
/// any change to the sources may break a job that mixes builds.
static BUILD: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("FERRITE_SOURCES"));

/// The first value that PE 0 publishes. Every build can read this much of it, so its form must never change.
#[derive(Serialize, Deserialize)]
pub struct Stamped {
    build: String,
    contents: Vec<u8>,
}

impl Stamped {
    pub fn new(contents: &impl Serialize) -> Self {
        Self { build: own_build().to_owned(), contents: postcard2::to_vec(contents).expect("it can be encoded") }
    }

    /// The contents that `pe` published. The error is a line for the user.
    pub fn open<T: DeserializeOwned>(&self, pe: usize) -> Result<T, String> {
        let contents = (self.build == own_build()).then(|| postcard2::from_bytes(&self.contents).ok()).flatten();
        contents.ok_or_else(|| {
            let (theirs, ours) = (self.build.escape_debug(), own_build());
            format!("PE {pe} runs build {theirs} of Ferrite, and this PE build {ours}: use one build on all hosts, and link static programs again")
        })
    }
}

/// The text stays whole in the library, where `strings` finds it.
fn own_build() -> &'static str {
    std::hint::black_box(BUILD)
}

/// The job's secrets, and PE 0's settings where the whole job must take one route.
#[derive(Serialize, Deserialize)]
pub struct Terms {
    /// What the names of the hosts' meeting places come from. Other users of a host can see those.
    seed: u128,
    pub secret: u64,
    pub provider_atomics: bool,
    /// How long hosts may take to reach each other.
    pub timeout: Duration,
    pub grouping: Option<Grouping>,
}

impl Terms {
    pub fn new(settings: &Settings, pes: usize) -> Self {
        let timeout = settings.network_timeout.unwrap_or(DEFAULT_NETWORK_TIMEOUT);
        Self {
            seed: random(),
            secret: random(),
            provider_atomics: settings.provider_atomics == Some(true),
            timeout: if timeout.is_zero() { Duration::MAX } else { timeout },
            grouping: Grouping::of_this_process(settings, pes),
        }
    }

    /// Socket names belong to a network namespace, so only PEs that share one as well as `host` meet.
    pub fn meeting_place(&self, host: impl Hash) -> [u64; 2] {
        [0, 1].map(|half| hash((half, self.seed, &host)))
    }
}

fn random<T: bytemuck::Pod>() -> T {
    let mut value = T::zeroed();
    // The kernel gives up to 256 bytes whole, or none.
    rustix::io::retry_on_intr(|| getrandom(bytemuck::bytes_of_mut(&mut value), GetRandomFlags::empty()))
        .expect("the kernel gives random bytes");
    value
}

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
