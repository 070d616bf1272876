//! `bg-handoff -c <command>`, which stands in for a host's shell, so that the host's rules judge the command as it was
//! written. It connects to the host's adapter, which has the engine run the command, and prints what comes back.
//!
//! A host picks its parser of commands by the shell's name, so it starts this through a link that has that name.

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use crate::relay::{self, End};

const SOCKET: &str = "BG_HANDOFF_SOCKET";
const TICKET: &str = "BG_HANDOFF_TICKET";
const SHELL: &str = "BG_HANDOFF_SHELL";
/// Through a link in a folder of this name it runs nothing, for a command that is only put to the host's rules.
const IDLE_FOLDER: &str = "runs-nothing";

/// Where no adapter takes the command, the real shell does.
pub fn run(arguments: Vec<OsString>) -> ExitCode {
    let program = env::args_os().next().unwrap_or_default();
    if Path::new(&program).parent().is_some_and(|folder| folder.ends_with(IDLE_FOLDER)) {
        return ExitCode::SUCCESS;
    }
    let connection = env::var_os(SOCKET).zip(env::var(TICKET).ok());
    let stream = connection.and_then(|(socket, ticket)| relay::connect(socket.as_ref(), &ticket).ok());
    let problem = match stream.map_or(Ok(End::Declined), |stream| relay::follow(stream, &mut io::stdout())) {
        Ok(End::Code(code)) => return relay::exit_code(code).into(),
        Ok(End::Signal(signal)) => {
            // The host tells an exit from a signal.
            let _ = signal_hook::low_level::emulate_default_handler(signal);
            return 128u8.wrapping_add(signal as u8).into();
        }
        Ok(End::Declined) => {
            let shell = env::var_os(SHELL).unwrap_or("/bin/sh".into());
            let error =
                Command::new(&shell).args(arguments).env_remove(SOCKET).env_remove(TICKET).env_remove(SHELL).exec();
            format!("cannot start {}: {error}", shell.display())
        }
        Err(error) => error.to_string(),
    };
    let _ = writeln!(io::stderr(), "bg-handoff: {problem}");
    ExitCode::FAILURE
}
