//! What an id or a name means, to a tool, a slash command, the bus and the command line alike.

use std::collections::HashSet;

use anyhow::{Result, bail};

use super::{Entry, Jobs, Viewer};
use crate::engine::messages::wording;
use crate::store::Job;

#[derive(Clone, Copy, Default)]
pub struct Asker {
    /// Only the person may learn of a hidden job.
    pub is_person: bool,
    /// A name is easily shared. So the model changes another's job only by its id, and the person another project's.
    pub will_change: bool,
}

impl Asker {
    pub const READER: Self = Self { is_person: false, will_change: false };
    pub const CHANGER: Self = Self { is_person: false, will_change: true };
}

impl Jobs {
    /// The job is followed from now on, if it was not.
    pub fn lookup(&self, asked: &str, asker: Asker) -> Result<Entry> {
        self.discover();
        let is_visible = |entry: &Entry| asker.is_person || !entry.job.record.spec.hidden;
        let chosen =
            |entries: &[&Entry]| choose(asked.trim(), entries, &self.table.viewer, asker).map(|it| it.job.id());
        let found = self.table.among(is_visible, chosen).or_else(|error| match asker.is_person {
            true => {
                self.recall(asked);
                self.table.among(is_visible, chosen)
            }
            false => Err(error),
        });
        self.attach(found?)
    }
}

/// A name means this project's job before another's, a running one before one that has ended, the viewer's own before
/// another's, and a restart rather than what it replaced. `entries` come newest first.
fn choose<'a>(asked: &str, entries: &[&'a Entry], viewer: &Viewer, asker: Asker) -> Result<&'a Entry> {
    let mut lineages = HashSet::new();
    let mut named: Vec<&Entry> =
        entries.iter().copied().filter(|it| it.job.is_named(asked) && lineages.insert(&it.lineage)).collect();
    let is_elsewhere = |entry: &Entry| viewer.foreign(entry).is_some() && !viewer.is_near(&entry.job);
    let rank = |entry: &Entry| {
        (is_elsewhere(entry), entry.job.ending.is_some(), entry.job.ending.is_none() && viewer.foreign(entry).is_some())
    };
    let best = named.iter().map(|entry| rank(entry)).min();
    named.retain(|entry| Some(rank(entry)) == best);
    let running: Vec<&Entry> = named.iter().copied().filter(|entry| entry.job.ending.is_none()).collect();
    let jobs = |entries: &[&'a Entry]| entries.iter().map(|entry| &*entry.job).collect::<Vec<&Job>>();
    let numbered = entries.iter().copied().find(|entry| asked.parse() == Ok(entry.job.id()));
    match (numbered, running.first().or(named.first())) {
        (Some(numbered), Some(named)) if named.job.id() != numbered.job.id() && !asked.starts_with(['j', 'J']) => {
            bail!(wording::name_and_number(asked, &named.job, &numbered.job))
        }
        (Some(numbered), _) => Ok(numbered),
        (None, None) => {
            let here = entries.iter().copied().filter(|entry| !is_elsewhere(entry));
            bail!(wording::unknown_job(asked, &jobs(&here.collect::<Vec<_>>())))
        }
        _ if running.len() > 1 => bail!(wording::ambiguous_name(asked, &jobs(&running))),
        (None, Some(named)) => {
            match viewer.foreign(named).filter(|_| asker.will_change && (!asker.is_person || is_elsewhere(named))) {
                Some(whose) => bail!(wording::only_by_id(&named.job, whose)),
                None => Ok(named),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::monitor::Observer;
    use crate::job::Cause;
    use crate::testing::job;

    #[test]
    fn an_id_or_a_name_means_one_job_or_is_refused() {
        let entry = |id, name: &str, cwd: &str, has_ended: bool, first_key: Option<&str>| {
            let mut job = job(id, has_ended.then_some(Cause::Exit(0)));
            let spec = &mut job.record.spec;
            (spec.name, spec.cwd, spec.first_key) = (Some(name.into()), cwd.into(), first_key.map(String::from));
            Entry::new(job, Observer::default(), false)
        };
        let entries = [
            entry(10, "web", "/here", false, Some("j9@0")),
            entry(9, "web", "/here", false, None),
            entry(8, "twice", "/here", false, None),
            entry(7, "twice", "/here", false, None),
            entry(6, "far", "/there", false, None),
            entry(5, "api", "/there", false, None),
            entry(4, "api", "/here", true, None),
            entry(3, "API", "/here", false, None),
            entry(2, "1", "/here", false, None),
            entry(1, "j2", "/here", false, None),
        ];
        let viewer = Viewer { agent: None, cwd: "/here".into() };
        let meant = |asked, asker| {
            choose(asked, &entries.each_ref(), &viewer, asker)
                .map_or_else(|it| it.to_string(), |it| it.job.id().to_string())
        };
        for (asked, id) in [("api", "j3"), ("web", "j10"), ("j9", "j9"), ("J1", "j1"), ("j2", "j2"), ("6", "j6")] {
            assert_eq!(meant(asked, Asker::CHANGER), id);
        }
        assert_eq!(meant("far", Asker::READER), "j6");
        assert!(meant("far", Asker::CHANGER).contains("give its id"));
        assert!(meant("1", Asker::READER).contains("the name of j2 and the number of j1"));
        assert!(meant("twice", Asker::READER).contains("j8, j7"));
        assert!(meant("j11", Asker::READER).starts_with("There is no job"));
    }
}
