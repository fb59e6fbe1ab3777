//! Manual pages for the C routines, from the text that the headers have too. Every name leads to its family's page.

use std::collections::BTreeMap;

use clap_mangen::roff::{Inline, Roff, bold, italic, roman};
use shmem_generator::{Interface, Page};

use crate::File;
use crate::manual::SOURCE;

pub fn pages() -> Vec<File> {
    let mut files = BTreeMap::new();
    let pcontrol = Page {
        names: vec!["shmem_pcontrol".into()],
        header: "shmem.h",
        text: shmem_generator::PCONTROL.into(),
        prototypes: vec!["void shmem_pcontrol(int level, ...);".into()],
        placeholders: Vec::new(),
        generics: Vec::new(),
    };
    for mut page in Interface::read("shmem-sys/src".as_ref()).pages().into_iter().chain([pcontrol]) {
        // The header declares these by hand.
        for (name, oldest) in [("shmem_my_pe", "my_pe"), ("shmem_n_pes", "num_pes")] {
            page.names.extend(page.names.iter().any(|own| own == name).then(|| oldest.into()));
        }
        // A name that is both a generic and a deprecated function leads to the first.
        page.names.retain(|name| !files.contains_key(name));
        let Some((own, others)) = page.names.split_first() else { continue };
        files.extend(others.iter().map(|name| (name.clone(), format!(".so man3/{own}.3\n"))));
        files.insert(own.clone(), render(&page));
    }
    files.into_iter().map(|(name, text)| (format!("man/man3/{name}.3"), text.into())).collect()
}

/// What stands in backticks is a parameter.
fn styled(text: &str) -> Vec<Inline> {
    text.split('`').enumerate().map(|(index, part)| if index % 2 == 1 { italic(part) } else { roman(part) }).collect()
}

fn render(page: &Page) -> String {
    let (name, mut roff) = (page.names[0].as_str(), Roff::new());
    let summary = page.text.split(". ").next().unwrap_or_default().trim_end_matches('.').replace('`', "");
    roff.control("TH", [name, "3", "\"\"", SOURCE]).control("ad", ["l"]).control("nh", []);
    roff.control("SH", ["NAME"]).text([roman(format!("{name} - {summary}"))]);
    roff.control("SH", ["SYNOPSIS"]).text([bold(format!("#include <{}>", page.header))]);
    for prototype in &page.prototypes {
        roff.control("HP", []).text([roman(prototype)]);
    }
    roff.control("SH", ["DESCRIPTION"]).text(styled(&page.text));
    if page.prototypes.iter().any(|prototype| prototype.contains("_ctx_")) && page.prototypes.len() > 1 {
        roff.control("PP", []).text(styled("A routine without `ctx` uses the default context."));
    }
    if !page.placeholders.is_empty() {
        roff.control("SH", ["TYPES"]);
    }
    for (names, values) in &page.placeholders {
        roff.control("TP", []).text([bold(names)]).text([roman(values)]);
    }
    if !page.generics.is_empty() {
        let generics = page.generics.join(", ");
        roff.control("PP", []).text([
            roman("In C11 and C++ the arguments choose the type for "),
            bold(generics),
            roman("."),
        ]);
    }
    roff.control("SH", ["SEE ALSO"]).text([roman("oshcc(1), oshrun(1), ferrite(7)")]);
    roff.to_roff()
}
