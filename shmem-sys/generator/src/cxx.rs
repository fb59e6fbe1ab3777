//! Writes the overloads that C++ gets: for the generic names, for `std::complex`, and for volatile variables.

use crate::headers::{c_type, declared, result, selection};
use crate::source::{Family, Routine};
use crate::types::{self, Type};

pub fn overloads(families: &[&Family]) -> String {
    families.iter().map(|family| generic(family) + &family.routines().iter().map(typed).collect::<String>()).collect()
}

/// The type as C++ programs spell it, if that is not C's way.
fn std_complex(element: &Type) -> Option<String> {
    Some(format!("std::complex<{}>", element.c.strip_suffix(" _Complex")?))
}

/// A function called `name`, on elements of type `given`, that calls `callee`, whose elements are `taken`.
fn overload(routine: &Routine, name: &str, callee: &str, given: &str, taken: &str) -> String {
    let parameters =
        declared(routine, |p| if p.may_be_volatile() { "volatile " } else { "" }.to_owned() + &c_type(&p.rust, given));
    let arguments = routine.parameters().into_iter().map(|p| match p.rust.as_str() {
        "T" => format!("ferrite_value({})", p.name),
        rust if rust.ends_with(" T") || p.may_be_volatile() => format!("({}){}", c_type(rust, taken), p.name),
        _ => p.name,
    });
    let arguments = Vec::from_iter(arguments).join(", ");
    format!("FERRITE_OVERLOAD {}{name}({parameters}) {{ return {callee}({arguments}); }}", result(routine, given))
}

fn typed(routine: &Routine) -> String {
    let (name, taken) = (&routine.name, routine.element.as_ref().map_or("", |element| element.c));
    match routine.element.as_ref().and_then(std_complex) {
        Some(given) => overload(routine, name, name, &given, taken) + "\n",
        // The generic of this name covers it.
        None if name == "shmem_wait_until" => String::new(),
        None if routine.parameters().iter().any(|p| p.may_be_volatile()) => {
            overload(routine, name, name, taken, taken) + "\n"
        }
        None => String::new(),
    }
}

/// A macro stands for the overloads of one type, to keep the header short.
fn generic(family: &Family) -> String {
    let Some(name) = &family.generic else { return String::new() };
    let elements = types::distinct(selection(family).1);
    // The routines of the first type, with and without a context.
    let first = elements[0].name;
    let (routines, infix) = (family.routines(), format!("_{first}_"));
    let definitions = routines.iter().filter(|routine| routine.name.contains(&infix)).map(|routine| {
        format!(" \\\n    {}", overload(routine, name, &routine.name.replacen(&infix, "_##name##_", 1), "X", "T"))
    });
    let uses = elements.iter().flat_map(|element| {
        let spellings = [element.c.to_owned()].into_iter().chain(std_complex(element));
        spellings.map(|given| format!("FERRITE_FOR({}, {given}, {})", element.name, element.c))
    });
    let (definitions, uses) = (String::from_iter(definitions), Vec::from_iter(uses).join(" "));
    format!("#define FERRITE_FOR(name, X, T){definitions}\n{uses}\n#undef FERRITE_FOR\n")
}
