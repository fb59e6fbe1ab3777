//! The names and extents of the executable's variables, from its symbol table. A stripped one has few or none.

use std::sync::OnceLock;

use shmem_core::job::inspect::Inspector;
use shmem_core::os::loader;
use shmem_report::Variable;

/// The global or static variable that holds `address`.
pub fn variable_at(pe: Inspector, address: usize) -> Option<&'static Variable> {
    static VARIABLES: OnceLock<Vec<Variable>> = OnceLock::new();
    if !pe.is_variable(address) {
        return None;
    }
    let bias = || loader::find_map(|executable| Some(executable.bias));
    let variables = VARIABLES.get_or_init(|| bias().and_then(shmem_report::own_variables).unwrap_or_default());
    let before = variables.partition_point(|variable| variable.addresses.start <= address);
    variables[..before].last().filter(|variable| variable.addresses.contains(&address))
}

/// A name that is the same on every PE for `size` bytes at a symmetric address, such as `flag` or `flags[3]`.
pub fn name_of(pe: Inspector, address: usize, size: usize) -> String {
    let Some(Variable { name, addresses }) = variable_at(pe, address) else {
        if pe.heap().contains(&address) {
            return format!("the heap word at {address:#x}");
        }
        return format!("the variable at {:#x} in the executable", crate::site::frame(address + 1).offset);
    };
    match address - addresses.start {
        0 if addresses.len() <= size => name.clone(),
        offset if offset.is_multiple_of(size) => format!("{name}[{}]", offset / size),
        offset => format!("{name}+{offset}"),
    }
}
