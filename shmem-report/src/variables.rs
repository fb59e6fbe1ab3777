//! The variables in an executable's symbol table.

use std::fs::File;
use std::ops::Range;

use object::read::elf::ElfFile64;
use object::{NativeEndian, Object, ObjectSymbol, ReadCache, SymbolKind};

pub struct Variable {
    pub name: String,
    pub addresses: Range<usize>,
}

/// This process's variables in order of address, the largest last among those that start together. `bias` is what the
/// loader has added to the addresses in the file.
pub fn own_variables(bias: usize) -> Option<Vec<Variable>> {
    let cache = ReadCache::new(File::open("/proc/self/exe").ok()?);
    let file = ElfFile64::<NativeEndian, _>::parse(&cache).ok()?;
    let objects = file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Data && symbol.size() > 0);
    let mut variables: Vec<Variable> = objects
        .map(|symbol| {
            let start = bias.wrapping_add(symbol.address() as usize);
            let name = crate::printable(source_name(symbol.name().unwrap_or("?")));
            Variable { name, addresses: start..start + symbol.size() as usize }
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
