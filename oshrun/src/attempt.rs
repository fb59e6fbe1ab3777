//! Runs a compiler with its output held back, as the user should see only that of the run which counts.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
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
        let (output, mut complaints) = (scratch_file()?, Vec::new());
        command.stdout(output.try_clone()?);
        // Compilers colour their complaints only for a terminal.
        let status = if let Some(Ok((ours, theirs))) = io::stderr().is_terminal().then(terminal) {
            let mut compiler = command.stderr(theirs).spawn()?;
            drop(command);
            // A terminal ends with an error.
            let _ = File::from(ours).read_to_end(&mut complaints);
            // The user's terminal adds carriage returns of its own.
            complaints.retain(|&byte| byte != b'\r');
            compiler.wait()?
        } else {
            let mut file = scratch_file()?;
            let status = command.stderr(file.try_clone()?).status()?;
            file.rewind()?;
            file.read_to_end(&mut complaints)?;
            status
        };
        Ok(Attempt { status, complaints, output })
    }

    pub fn print(mut self) -> io::Result<ExitStatus> {
        let _ = io::stderr().write_all(&self.complaints);
        self.output.rewind()?;
        match io::copy(&mut self.output, &mut io::stdout()).and_then(|_| io::stdout().flush()) {
            // The compiler would have ended without a word.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(ExitStatus::from_raw(libc::SIGPIPE)),
            written => written.map(|()| self.status),
        }
    }
}

fn scratch_file() -> io::Result<File> {
    Ok(memfd_create("ferrite-compiler", MFdFlags::MFD_CLOEXEC)?.into())
}

fn terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let ours = openpt(flags)?;
    unlockpt(&ours)?;
    let theirs = ioctl_tiocgptpeer(&ours, flags)?;
    Ok((ours, theirs))
}
