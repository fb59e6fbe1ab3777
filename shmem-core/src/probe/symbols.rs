//! The names and extents of the executable's variables, from its symbol table. A stripped one has few or none.

use std::fs::File;
use std::ops::Range;
use std::sync::OnceLock;

use elf::ElfStream;
use elf::endian::NativeEndian;

use crate::runtime::Runtime;

pub struct Variable {
    pub name: String,
    pub addresses: Range<usize>,
}

/// The global or static variable that holds `address`.
pub fn variable_at(address: usize) -> Option<&'static Variable> {
    static VARIABLES: OnceLock<Vec<Variable>> = OnceLock::new();
    if !Runtime::active()?.space.image.holds_variable(address, 1) {
        return None;
    }
    let variables = VARIABLES.get_or_init(|| read().unwrap_or_default());
    let before = variables.partition_point(|variable| variable.addresses.start <= address);
    variables[..before].last().filter(|variable| variable.addresses.contains(&address))
}

/// A name that is the same on every PE for `size` bytes at a symmetric address, such as `flag` or `flags[3]`.
pub fn name_of(address: usize, size: usize) -> String {
    let Some(Variable { name, addresses }) = variable_at(address) else {
        return match Runtime::active().map(|runtime| runtime.space.heap_range()) {
            Some(heap) if heap.contains(&address) => format!("the heap word at {address:#x}"),
            _ => format!("the variable at {:#x} in the executable", super::stack::frame(address + 1).offset),
        };
    };
    match address - addresses.start {
        0 if addresses.len() <= size => name.clone(),
        offset if offset.is_multiple_of(size) => format!("{name}[{}]", offset / size),
        offset => format!("{name}+{offset}"),
    }
}

/// The variables in order of address, the largest last among those that start together.
fn read() -> Option<Vec<Variable>> {
    let load_bias = crate::os::loader::find_map(|executable| Some(executable.bias))?;
    let mut file = ElfStream::<NativeEndian, _>::open_stream(File::open("/proc/self/exe").ok()?).ok()?;
    let (symbols, names) = file.symbol_table().ok()??;
    let objects = symbols.iter().filter(|symbol| symbol.st_symtype() == elf::abi::STT_OBJECT && symbol.st_size > 0);
    let mut variables: Vec<Variable> = objects
        .map(|symbol| {
            let start = load_bias.wrapping_add(symbol.st_value as usize);
            let name = source_name(names.get(symbol.st_name as usize).unwrap_or("?"));
            Variable { name: shmem_report::printable(name), addresses: start..start + symbol.st_size as usize }
        })
        .collect();
    variables.sort_by_key(|variable| (variable.addresses.start, variable.addresses.end));
    Some(variables)
}

/// Without the number that C compilers add to a function's static variable, or C++'s mark of a file's.
fn source_name(symbol: &str) -> &str {
    let is_digit = |c: char| c.is_ascii_digit();
    let name = symbol.trim_end_matches(is_digit).strip_suffix('.').unwrap_or(symbol);
    name.strip_prefix("_ZL").map_or(name, |mangled| mangled.trim_start_matches(is_digit))
}
