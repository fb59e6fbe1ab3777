//! Writes the C functions of the routines that pass a `long double` by value, which Rust cannot do in C's way. Each
//! converts it to its bits, and calls the Rust function that is exported in its place.

use crate::Interface;
use crate::source::{Family, Parameter, Routine};

impl Interface {
    /// The text of a header for `shim.c`.
    pub fn by_value(&self) -> String {
        self.families.iter().flat_map(Family::routines).filter(Routine::is_shimmed).map(|r| shim(&r)).collect()
    }
}

impl Routine<'_> {
    pub(crate) fn is_shimmed(&self) -> bool {
        let mut types = self.parameters().into_iter().map(|p| p.rust).chain(self.family.result.clone());
        self.element.as_ref().is_some_and(|element| element.rust == "LongDouble") && types.any(|rust| rust == "T")
    }
}

fn shim(routine: &Routine) -> String {
    let (name, result) = (&routine.name, routine.family.result.as_deref());
    let signature = |symbol: &str, element: &str| {
        let parameters: Vec<_> =
            routine.parameters().iter().map(|p| c_type(Some(&p.rust), element) + " " + &p.name).collect();
        format!("{} {symbol}{name}({})", c_type(result, element), parameters.join(", "))
    };
    let argument = |p: Parameter| if p.rust == "T" { format!("to_bits({})", p.name) } else { p.name };
    let call = format!("ferrite_{name}({})", Vec::from_iter(routine.parameters().into_iter().map(argument)).join(", "));
    let body = if result.is_some() { format!("return from_bits({call})") } else { call };
    format!(
        "{};\n{} {{ {body}; }}\nPLAIN_NAME({name});\n",
        signature("ferrite_", "bits"),
        signature("p", "long double")
    )
}

/// Pointers and handles are only passed on.
fn c_type(rust: Option<&str>, element: &str) -> String {
    match rust {
        Some(rust) if rust.starts_with('*') || rust == "shmem_ctx_t" => "const void *".into(),
        _ => crate::headers::c_type(rust.unwrap_or("c_void"), element),
    }
}
