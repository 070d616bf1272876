//! The engine shares Pi's process group, so the terminal's signals reach it. It outlives Ctrl+C and a hang-up, since Pi
//! may still ask it to stop jobs, and it stays awake through Ctrl+Z.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{WaitId, WaitIdOptions, waitid};
use signal_hook::consts::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGTSTP};
use signal_hook::iterator::Signals;

use super::{Engine, spawn};
use crate::control::wire::Order;

/// How long a keeper may stay stopped, which also bounds the cost of a fight with whoever stops it.
const STOPPED_KEEPER_PAUSE: Duration = Duration::from_millis(500);

impl Engine {
    pub(super) fn handle_signals(self: &Arc<Self>) -> io::Result<()> {
        let mut signals = Signals::new([SIGINT, SIGHUP, SIGTSTP, SIGCONT, SIGCHLD])?;
        let (engine, mut has_paused) = (self.clone(), false);
        let a_child_was_stopped =
            || matches!(waitid(WaitId::All, WaitIdOptions::STOPPED | WaitIdOptions::NOHANG), Ok(Some(_)));
        spawn(move || {
            for signal in signals.forever() {
                match signal {
                    SIGTSTP if engine.config().settings.pause_on_suspend => {
                        has_paused = true;
                        engine.order_attached_jobs(&Order::Pause);
                    }
                    SIGCONT if std::mem::take(&mut has_paused) => drop(engine.order_attached_jobs(&Order::Resume)),
                    SIGCHLD if a_child_was_stopped() => {
                        std::thread::sleep(STOPPED_KEEPER_PAUSE);
                        engine.resume_keepers();
                    }
                    _ => {}
                }
            }
        })
    }

    pub(super) fn resume_keepers(&self) {
        let of_jobs = self.table.select(|entry| entry.keeper.is_some()).into_iter().filter_map(|entry| entry.keeper);
        of_jobs.chain(self.calls.keepers()).for_each(|keeper| keeper.resume_keeper());
    }
}
