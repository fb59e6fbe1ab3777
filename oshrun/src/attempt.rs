//! Runs a compiler with its output held back, as the user should see only that of the run which counts.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::process::{Command, ExitStatus};

use nix::sys::memfd::{MFdFlags, memfd_create};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};

pub struct Attempt {
    pub status: ExitStatus,
    pub complaints: Vec<u8>,
    output: File,
}

impl Attempt {
    pub fn run(mut command: Command) -> io::Result<Attempt> {
        let output = File::from(memfd_create("ferrite-compiler", MFdFlags::MFD_CLOEXEC)?);
        // Compilers colour their complaints only for a terminal.
        let (ours, theirs) = match io::stderr().is_terminal().then(terminal) {
            Some(Ok(ends)) => ends,
            _ => io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))?,
        };
        let mut compiler = command.stdout(output.try_clone()?).stderr(theirs).spawn()?;
        drop(command);
        let mut complaints = Vec::new();
        // A terminal ends with an error.
        let _ = File::from(ours).read_to_end(&mut complaints);
        Ok(Attempt { status: compiler.wait()?, complaints, output })
    }

    pub fn print(mut self) -> io::Result<ExitStatus> {
        let _ = io::stderr().write_all(&self.complaints);
        self.output.rewind()?;
        io::copy(&mut self.output, &mut io::stdout())?;
        io::stdout().flush()?;
        Ok(self.status)
    }
}

fn terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let ours = openpt(flags)?;
    unlockpt(&ours)?;
    let theirs = ioctl_tiocgptpeer(&ours, flags)?;
    Ok((ours, theirs))
}
