//! Carrying out RMA and atomics in a target's memory, through /proc, which works while the target is stopped.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use bytemuck::Zeroable;
use fastrand::Rng;
use serde::{Deserialize, Serialize};

use crate::abi::*;
use crate::memory::{Memory, Region, SLOTS};
use crate::operation::Target;
use crate::settings::SETTINGS;
use crate::wire::Name;
use crate::world::LATENESS;

/// Shorter reads are never damaged, as the library may make them for itself.
const LONG_READ: usize = 4096;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Action {
    Write,
    Read,
    Atomic(fi_op, fi_datatype),
}

#[derive(Serialize, Deserialize)]
pub struct Access {
    pub action: Action,
    pub target: Target,
    pub len: usize,
    /// A write's data, or an atomic's operand and then the value to compare.
    #[serde(with = "serde_bytes")]
    pub data: Vec<u8>,
}

/// The memory of the processes that this one has reached, by id.
#[derive(Default)]
pub struct Processes(HashMap<u32, File>);

impl Processes {
    fn memory(&mut self, process: u32) -> io::Result<&File> {
        Ok(match self.0.entry(process) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(room) => {
                room.insert(File::options().read(true).write(true).open(format!("/proc/{process}/mem"))?)
            }
        })
    }

    /// Does the work of the adapter that serves `name`. It fails if that endpoint has gone.
    pub fn as_adapter(&mut self, name: &Name, access: &Access, random: &mut Rng) -> io::Result<Vec<u8>> {
        let memory = self.memory(name.process)?;
        let mut region = Region::zeroed();
        let record = name.table + access.target.key as usize % SLOTS * size_of::<Region>();
        memory.read_exact_at(bytemuck::bytes_of_mut(&mut region), record as u64)?;
        match access.locate(&region, name) {
            Ok(start) => access.carry_out(memory, start, random),
            Err(rule) if name.is_open() => crate::broken(format_args!("{rule}")),
            Err(_) => Err(io::ErrorKind::HostUnreachable.into()),
        }
    }

    /// Does the work of a provider's software, for this process's endpoint `name`.
    pub fn as_processor(&mut self, name: &Name, regions: &Memory, access: &Access, random: &mut Rng) -> Vec<u8> {
        let region = regions.with_key(name.domain as usize, access.target.key).unwrap_or(Region::zeroed());
        let start = access.locate(&region, name).unwrap_or_else(|rule| crate::broken(format_args!("{rule}")));
        let answer = self.memory(name.process).and_then(|memory| access.carry_out(memory, start, random));
        answer.unwrap_or_else(|_| crate::broken(format_args!("registered memory at {start:#x} is not mapped")))
    }
}

impl Access {
    fn locate(&self, region: &Region, name: &Name) -> Result<u64, String> {
        let right = match self.action {
            Action::Write => FI_REMOTE_WRITE,
            Action::Read => FI_REMOTE_READ,
            Action::Atomic(..) => FI_REMOTE_READ | FI_REMOTE_WRITE,
        };
        Ok(region.locate(self.target, self.len, right, name.place())? as u64)
    }

    /// Gives what goes back to the source.
    fn carry_out(&self, memory: &File, start: u64, random: &mut Rng) -> io::Result<Vec<u8>> {
        let load = || {
            let mut bytes = vec![0; self.len];
            memory.read_exact_at(&mut bytes, start).map(|()| bytes)
        };
        match self.action {
            Action::Read => {
                let mut bytes = load()?;
                if SETTINGS.damages_reads && self.len >= LONG_READ {
                    bytes[self.len - 1] ^= 1;
                }
                Ok(bytes)
            }
            Action::Write => store_out_of_order(memory, start, &self.data, random).map(|()| Vec::new()),
            Action::Atomic(op, datatype) => {
                require!(start.is_multiple_of(self.len as u64), "an atomic on the unaligned address {start:#x}");
                // The lock makes this atomic against other network atomics, and deliberately not against the CPU's.
                while memory.lock().is_err_and(|error| error.kind() == io::ErrorKind::Interrupted) {}
                let old = load().and_then(|old| {
                    let (operand, compare) = self.data.split_at(self.len.min(self.data.len()));
                    if let Some(new) = updated(op, datatype, &old, operand, compare) {
                        memory.write_all_at(&new, start)?;
                    }
                    Ok(old)
                });
                memory.unlock()?;
                old
            }
        }
    }
}

/// Stores the end before the start. No aligned word is torn, as no adapter tears one.
fn store_out_of_order(memory: &File, start: u64, data: &[u8], random: &mut Rng) -> io::Result<()> {
    let cut = ((start + random.u64(..=data.len() as u64)) & !7).saturating_sub(start);
    let (first, last) = data.split_at(cut as usize);
    memory.write_all_at(last, start + cut)?;
    if !first.is_empty() && !last.is_empty() && random.u8(..8) == 0 {
        std::thread::sleep(LATENESS);
    }
    memory.write_all_at(first, start)
}

fn updated(op: fi_op, datatype: fi_datatype, old: &[u8], operand: &[u8], compare: &[u8]) -> Option<Vec<u8>> {
    let number = |bytes: &[u8]| bytes.iter().rev().fold(0u64, |number, byte| number << 8 | u64::from(*byte));
    let sign = if matches!(datatype, FI_INT32 | FI_INT64) { 1 << (8 * old.len() - 1) } else { 0 };
    let (float, double) = (|bytes| f32::from_bits(number(bytes) as u32), |bytes| f64::from_bits(number(bytes)));
    let new = match op {
        FI_MIN => (number(old) ^ sign).min(number(operand) ^ sign) ^ sign,
        FI_MAX => (number(old) ^ sign).max(number(operand) ^ sign) ^ sign,
        FI_SUM if datatype == FI_FLOAT => (float(old) + float(operand)).to_bits().into(),
        FI_SUM if datatype == FI_DOUBLE => (double(old) + double(operand)).to_bits(),
        FI_ATOMIC_READ => return None,
        FI_CSWAP if old != compare => return None,
        FI_CSWAP | FI_ATOMIC_WRITE => number(operand),
        FI_SUM => number(old).wrapping_add(number(operand)),
        FI_BAND => number(old) & number(operand),
        FI_BOR => number(old) | number(operand),
        FI_BXOR => number(old) ^ number(operand),
        _ => crate::broken(format_args!("atomic operation {op} is not supported")),
    };
    Some(new.to_le_bytes()[..old.len()].to_vec())
}
