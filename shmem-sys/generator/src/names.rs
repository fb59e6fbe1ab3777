//! Writes the names of the modules, functions and parameters as types, so that the compiler checks what the tools
//! assume of them: see `shmem-sys/src/tools/meaning.rs`.

use std::collections::BTreeSet;

use crate::Interface;
use crate::source::Family;

impl Interface {
    /// The text of one module.
    pub fn names(&self) -> String {
        let modules: BTreeSet<String> = self.families.iter().map(|family| variant(&family.module)).collect();
        let parameters: BTreeSet<&str> = self.families.iter().flat_map(c_parameters).collect();
        let module_arms: String = self
            .families
            .iter()
            .map(|f| format!("Self::{} => Module::{},\n", f.variant(), variant(&f.module)))
            .collect();
        let name_arms: String =
            parameters.iter().map(|name| format!("Self::{} => {name:?},\n", variant(name))).collect();
        [
            enumeration("Module", modules),
            enumeration("Function", self.families.iter().map(Family::variant)),
            enumeration("Parameter", parameters.into_iter().map(variant)),
            format!("impl Function {{ pub const fn module(self) -> Module {{ match self {{ {module_arms} }} }} }}\n"),
            format!("impl Parameter {{ pub fn name(self) -> &'static str {{ match self {{ {name_arms} }} }} }}\n"),
            self.families.iter().map(assertions).collect(),
        ]
        .concat()
    }
}

/// `PeRoot` for `pe_root`.
pub fn variant(name: &str) -> String {
    name.split('_').map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}

fn c_parameters(family: &Family) -> impl Iterator<Item = &str> {
    family.parameters.iter().filter(|parameter| parameter.rust != "Routine").map(|parameter| &*parameter.name)
}

fn enumeration(name: &str, variants: impl IntoIterator<Item = String>) -> String {
    format!("#[derive(Clone, Copy, PartialEq)] pub enum {name} {{ {} }}\n", Vec::from_iter(variants).join(", "))
}

fn assertions(family: &Family) -> String {
    let assertion = |name| {
        let error = format!("tools/meaning.rs gives `{name}` no meaning in a routine like {}", family.path());
        let (function, parameter) = (family.variant(), variant(name));
        format!("const _: () = assert!(Function::{function}.kind().knows(Parameter::{parameter}), {error:?});\n")
    };
    c_parameters(family).map(assertion).collect()
}
