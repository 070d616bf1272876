//! The engine shares Pi's process group, so the terminal's signals reach it. It outlives Ctrl+C and a hang-up, since Pi
//! may still ask it to stop jobs, and it stays awake through Ctrl+Z.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{WaitId, WaitIdOptions, waitid};
use signal_hook::consts::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGTSTP};
use signal_hook::iterator::Signals;

use super::Server;
use crate::control::wire::Order;
use crate::engine::jobs::spawn;

/// How long a keeper may stay stopped, which also bounds the cost of a fight with whoever stops it.
const STOPPED_KEEPER_PAUSE: Duration = Duration::from_millis(500);

impl Server {
    pub(super) fn handle_signals(self: &Arc<Self>) -> io::Result<()> {
        let mut signals = Signals::new([SIGINT, SIGHUP, SIGTSTP, SIGCONT, SIGCHLD])?;
        let (server, mut has_paused) = (self.clone(), false);
        let a_child_was_stopped =
            || matches!(waitid(WaitId::All, WaitIdOptions::STOPPED | WaitIdOptions::NOHANG), Ok(Some(_)));
        spawn(move || {
            for signal in signals.forever() {
                match signal {
                    SIGTSTP if server.jobs.config().settings.pause_on_suspend => {
                        has_paused = true;
                        server.jobs.order_attached_jobs(&Order::Pause);
                    }
                    SIGCONT if std::mem::take(&mut has_paused) => drop(server.jobs.order_attached_jobs(&Order::Resume)),
                    SIGCHLD if a_child_was_stopped() => {
                        std::thread::sleep(STOPPED_KEEPER_PAUSE);
                        server.resume_keepers();
                    }
                    _ => {}
                }
            }
        })
    }

    pub(super) fn resume_keepers(&self) {
        let of_jobs =
            self.jobs.table.select(|entry| entry.keeper.is_some()).into_iter().filter_map(|entry| entry.keeper);
        of_jobs.chain(self.calls.keepers()).for_each(|keeper| keeper.resume_keeper());
    }
}
