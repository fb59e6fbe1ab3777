//! Writes the exported Rust functions.

use crate::Interface;
use crate::detour::Detour;
use crate::source::{Family, Routine};

impl Interface {
    /// The text of one module. An alias must be in the same object file as its target, and a module never spans two.
    pub fn exports(&self) -> String {
        self.families.iter().flat_map(Family::routines).map(|routine| export(&routine)).collect()
    }
}

/// The profiling name is the function. The plain name is a weak alias: it costs no jump, and a profiler can replace it.
fn export(routine: &Routine) -> String {
    let Routine { family, name, element, .. } = routine;
    let rust = element.as_ref().map(|element| element.rust);
    let concrete = |generic: &str| {
        let tokens = generic.split(' ').map(|token| rust.filter(|_| token == "T").unwrap_or(token));
        tokens.collect::<Vec<_>>().join(" ")
    };

    let parameters: Vec<_> = routine.parameters().map(|p| format!("{}: {}", p.name, concrete(&p.rust))).collect();
    let arguments: Vec<_> = family.parameters.iter().map(|p| routine.implied(p).unwrap_or(p.name.clone())).collect();
    let result = family.result.as_deref().map_or(String::new(), |result| format!(" -> {}", concrete(result)));
    let callee = rust.map_or(family.path(), |rust| format!("{}::<{rust}>", family.path()));
    let (signature, arguments) = (format!("({}){result}", parameters.join(", ")), arguments.join(", "));

    let is_shimmed = routine.is_shimmed();
    let symbol = if is_shimmed { format!("ferrite_{name}") } else { format!("p{name}") };
    let alias =
        if is_shimmed { "" } else { &format!("std::arch::global_asm!(\".weak {name}\", \".set {name}, {symbol}\");") };
    let detour =
        Detour { routine, symbol: &symbol, signature: &signature, callee: &callee, arguments: &arguments }.source();
    format!(
        "#[unsafe(no_mangle)] unsafe extern \"C\" fn {symbol}{signature} {{ {detour} {callee}({arguments}) }} {alias}\n"
    )
}
