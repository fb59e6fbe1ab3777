//! Starts the agents, and tells each what to run.

use std::io::{self, IsTerminal};

use anyhow::Result;

use super::contact::Contact;
use super::shell::Shell;
use super::{environment, output};
use crate::children::FileLimit;
use crate::options::{Options, Reader};
use crate::placement::Placement;
use crate::protocol::Setup;

/// Returns the contacts in the order of the placement's hosts. Call it before starting any thread.
pub fn start_agents(options: &Options, placement: &Placement) -> Result<Vec<Contact>> {
    let shell = Shell::new(options)?;
    let folder = environment::working_folder(options.wdir.as_deref())?.into_os_string();
    let exports = [vec![("PWD".into(), folder.clone())], options.exports()?, options.tools.variables()?].concat();
    let local = placement.hosts.iter().position(|host| *host == placement.here);
    let has_remote_hosts = placement.hosts.len() > local.iter().count();
    let silence_limit = if has_remote_hosts { environment::network_timeout(&exports)? } else { None };
    let file_limit = FileLimit::lift()?;

    let profiles = options.tools.profile_folder()?.is_some();
    let ranks = placement.ranks_by_host();
    let setup = |host: usize| Setup {
        host: placement.hosts[host].clone(),
        size: placement.size(),
        ranks: ranks[host].clone(),
        command: options.command.clone(),
        folder: folder.clone(),
        variables: exports.clone(),
        binding: options.binding(),
        show_placement: options.show_placement,
        profiles,
        forward_input: options.stdin == Reader::First,
        merge_streams: output::streams_share_a_file(),
        show_prompts: io::stdout().is_terminal() || placement.size() == 1,
        silence_limit: None,
    };
    let start_remote = |host: usize| {
        let variables = [environment::portable_variables(), exports.clone()].concat();
        let setup = Setup { variables, silence_limit, ..setup(host) };
        Contact::remote(shell.remote(&placement.hosts[host])?, setup, file_limit)
    };

    #[expect(unsafe_code)]
    // SAFETY: the root has one thread so far, and this contact is its first.
    let mut local_contact = local.map(|host| unsafe { Contact::local(setup(host), file_limit) }).transpose()?;
    let contact = |host| local_contact.take_if(|_| local == Some(host)).map_or_else(|| start_remote(host), Ok);
    (0..placement.hosts.len()).map(contact).collect()
}
