//! Writes the exported Rust functions.

use crate::Interface;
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

    let parameters: Vec<_> =
        routine.parameters().iter().map(|p| format!("{}: {}", p.name, concrete(&p.rust))).collect();
    let result = family.result.as_deref().map_or(String::new(), |result| format!(" -> {}", concrete(result)));
    let c_signature = format!("({}){result}", parameters.join(", "));
    let (name, signature, prologue) = if family.is_fortran {
        let (parameters, prologue) = routine.by_reference();
        (format!("{name}_"), format!("({}){result}", concrete(&parameters)), prologue)
    } else {
        (name.clone(), c_signature.clone(), String::new())
    };

    let is_shimmed = routine.is_shimmed();
    let symbol = if is_shimmed { format!("ferrite_{name}") } else { format!("p{name}") };
    let alias =
        if is_shimmed { "" } else { &format!("std::arch::global_asm!(\".weak {name}\", \".set {name}, {symbol}\");") };
    let body =
        format!("{prologue} {} {}({})", routine.detour(&symbol, &c_signature), routine.callee(), routine.arguments());
    // A fast path is a few instructions long, and takes a cycle more if it lies across two cache lines. Stable Rust cannot
    // align a function, but the function's section takes the alignment that any part of the object file asks for.
    let aligned = format!("std::arch::global_asm!(\".pushsection .text.{symbol}\", \".p2align 6\", \".popsection\");");
    let aligned = if routine.has_fast_path() || routine.is_channel_send() { &aligned } else { "" };
    format!("#[unsafe(no_mangle)] unsafe extern \"C\" fn {symbol}{signature} {{ {body} }} {alias} {aligned}\n")
}
