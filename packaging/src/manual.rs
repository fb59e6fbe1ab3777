//! Manual pages: one for each command, and `ferrite(7)` for the settings.

use std::io;

use clap::{Arg, Command};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};
use shmem_settings::SETTINGS;

use crate::File;

pub const SOURCE: &str = concat!("Ferrite ", env!("CARGO_PKG_VERSION"));

pub fn pages(commands: &[Command]) -> io::Result<Vec<File>> {
    let related = commands.iter().map(|command| format!("{}(1)", command.get_name())).chain(["ferrite(7)".into()]);
    let mut ending = Roff::new();
    ending.control("SH", ["SEE ALSO"]).text([roman(related.collect::<Vec<_>>().join(", "))]);
    ending.control("PP", []).text([roman("The whole manual is in share/doc/ferrite of the install tree.")]);

    let mut pages: Vec<File> = commands.iter().map(command_page).collect::<io::Result<_>>()?;
    pages.push(settings_page()?);
    pages.iter_mut().for_each(|(_, page)| page.extend(ending.to_roff().bytes()));
    Ok(pages)
}

fn command_page(command: &Command) -> io::Result<File> {
    let mut page = Vec::new();
    Man::new(command.clone()).source(SOURCE).render(&mut page)?;
    let spellings: Vec<_> = command.get_arguments().filter_map(other_spellings).collect();
    if !spellings.is_empty() {
        page.extend(table("OTHER SPELLINGS", spellings).bytes());
    }
    Ok((format!("man/man1/{}.1", command.get_name()), page))
}

fn other_spellings(option: &Arg) -> Option<(String, String)> {
    let shorts = option.get_all_short_aliases().into_iter().flatten().map(|short| format!("-{short}"));
    let longs = option.get_all_aliases().into_iter().flatten().map(|long| format!("--{long}"));
    let others = shorts.chain(longs).collect::<Vec<_>>().join(", ");
    (!others.is_empty() && !option.is_hide_set()).then_some((format!("--{}", option.get_long()?), others))
}

fn settings_page() -> io::Result<File> {
    let about = Command::new("ferrite").about("settings of the OpenSHMEM 1.6 library");
    let (heading, mut page) = (Man::new(about).section("7").source(SOURCE), Vec::new());
    heading.render_title(&mut page)?;
    heading.render_name_section(&mut page)?;
    page.extend(table("ENVIRONMENT", SETTINGS.iter().map(|row| (row.name.into(), row.meaning.into()))).bytes());
    Ok(("man/man7/ferrite.7".into(), page))
}

fn table(heading: &str, rows: impl IntoIterator<Item = (String, String)>) -> String {
    let mut section = Roff::new();
    section.control("SH", [heading]);
    for (term, meaning) in rows {
        section.control("TP", []).text([bold(term)]).text([roman(meaning)]);
    }
    section.to_roff()
}
