//! What the manual pages of the routines say. A page covers one list of names, and has its text.

use std::collections::BTreeMap;

use crate::Interface;
use crate::headers::{c_type, declared, result};
use crate::source::{Family, split_at_set};
use crate::types;

pub struct Page {
    /// Those of its routines and generics. The first is the page's own.
    pub names: Vec<String>,
    pub header: &'static str,
    /// Plain sentences, with parameters in backticks. The first can stand alone.
    pub text: String,
    /// One stands for all the types that it exists for.
    pub prototypes: Vec<String>,
    /// For the names with each placeholder, what that may be.
    pub placeholders: Vec<(String, String)>,
    pub generics: Vec<String>,
}

impl Interface {
    pub fn pages(&self) -> Vec<Page> {
        let families: Vec<_> = self.families.iter().filter(|family| !family.is_fortran).collect();
        families.chunk_by(|_, next| next.comment.is_empty()).map(page).collect()
    }
}

fn page(families: &[&Family]) -> Page {
    let generics: Vec<_> = families.iter().filter_map(|family| family.generic.clone()).collect();
    let (mut names, mut prototypes, mut sets) = (generics.clone(), Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for family in families {
        names.extend(family.routines().into_iter().map(|routine| routine.name));
        for pattern in &family.patterns {
            let set = split_at_set(pattern).map(|(_, set, _)| set).filter(|set| !matches!(*set, "MEM" | "ctx_"));
            let placeholder = if set.is_some_and(|set| set.ends_with("BITS")) { "BITS" } else { "TYPENAME" };
            let mut one = Family::clone(family);
            one.patterns = vec![pattern.clone()];
            let routines = one.routines();
            let first = routines[0].element.as_ref().map(|element| element.name);
            for routine in
                routines.iter().filter(|routine| routine.element.as_ref().map(|element| element.name) == first)
            {
                let name =
                    set.and(first).map_or(routine.name.clone(), |first| routine.name.replacen(first, placeholder, 1));
                let element = if set.is_some() && placeholder == "TYPENAME" { "TYPE" } else { "void" };
                let parameters = declared(routine, |p| c_type(&p.rust, element));
                prototypes.push(format!("{}{name}({parameters});", result(routine, element)));
                set.into_iter()
                    .filter(|_| !name.contains("ctx_"))
                    .for_each(|set| sets.entry(set).or_default().push(name.clone()));
            }
        }
    }
    let placeholders = sets.into_iter().map(|(set, names)| {
        let spell = |t: types::Type| {
            if t.name == t.c || t.c == "void" { t.name.into() } else { format!("{} ({})", t.name, t.c) }
        };
        (names.join(", "), Vec::from_iter(types::members(set).into_iter().map(spell)).join(", "))
    });
    let header = if names[0].starts_with("shmemx_") { "shmemx.h" } else { "shmem.h" };
    Page {
        names,
        header,
        text: families[0].comment.join(" "),
        prototypes,
        placeholders: placeholders.collect(),
        generics,
    }
}
