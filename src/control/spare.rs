//! A keeper that waits for the next command, since starting one takes as long as a quick command does.

use std::io;

use parking_lot::Mutex;

use super::Link;

#[derive(Default)]
pub struct Spare(Mutex<Option<Link>>);

impl Spare {
    /// The waiting keeper, or a new one if there is none or someone has killed it.
    pub fn take(&self) -> io::Result<Link> {
        let waiting = self.0.lock().take();
        waiting.and_then(|mut link| link.is_running().then_some(link)).map_or_else(Link::spawn, Ok)
    }

    /// Returns that free keeper if another waits already.
    pub fn offer(&self, link: Link) -> Option<Link> {
        let mut waiting = self.0.lock();
        if waiting.is_some() { Some(link) } else { waiting.replace(link) }
    }

    pub fn replenish(&self) -> io::Result<()> {
        let mut waiting = self.0.lock();
        if waiting.is_none() {
            *waiting = Some(Link::spawn()?);
        }
        Ok(())
    }
}
