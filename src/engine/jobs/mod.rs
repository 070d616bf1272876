//! The jobs that one agent, or one use of the command line, can see, kept current from their keepers.
//!
//! It is disposable. Keepers and the store are the truth, and a new one finds its jobs there.

mod cleanup;
mod discovery;
mod edits;
mod follow;
mod learning;
mod looks;
mod lookup;
pub mod standing;
mod stop;
mod table;
mod view;

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use anyhow::Result;
use parking_lot::{Mutex, RwLock};
use serde_json::Value;

use crate::config::{Config, Settings};
use crate::control::Spare;
use crate::job::Policy;
use crate::store::{History, Job, Store};
pub use lookup::Asker;
pub use table::{Entry, Table};
pub use view::{Agent, Viewer};

pub struct Jobs {
    pub store: Store,
    pub temp_dir: PathBuf,
    pub table: Table,
    pub spare: Spare,
    pub history: Mutex<History>,
    pub follower: follow::Follower,
    /// When a command of the model's that sends signals last ended.
    pub model_killed_at: Mutex<Option<Instant>>,
    config: RwLock<Arc<Config>>,
    examined: Mutex<discovery::Examined>,
    prune_is_due: AtomicBool,
}

pub fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().spawn(work).map(drop)
}

/// `None` after a panic, which has left its trace.
pub fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}

impl Jobs {
    /// It holds no job yet.
    pub fn open(store: Store, config: Config, viewer: Viewer, temp_dir: PathBuf) -> io::Result<Arc<Self>> {
        let jobs = Arc::new(Self {
            temp_dir: std::path::absolute(temp_dir)?,
            table: Table::new(viewer),
            spare: Spare::default(),
            history: Mutex::new(History::of(&store)),
            follower: follow::Follower::new()?,
            model_killed_at: Mutex::default(),
            config: RwLock::new(Arc::new(config)),
            examined: Mutex::default(),
            prune_is_due: AtomicBool::new(false),
            store,
        });
        let (follower, lookout) = (jobs.clone(), jobs.clone());
        spawn(move || follower.follow_keepers())?;
        if jobs.agent().is_some() {
            spawn(move || lookout.look_when_due())?;
        }
        Ok(jobs)
    }

    /// `None` for the command line.
    pub fn agent(&self) -> Option<&Agent> {
        self.table.viewer.agent.as_ref()
    }

    pub fn is_unattended(&self) -> bool {
        self.agent().is_some_and(|agent| agent.is_unattended)
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.read().clone()
    }

    pub fn configure(&self, field: &str, value: &Value) -> Result<Settings> {
        let mut config = self.config.write();
        Arc::make_mut(&mut config).set(field, value)?;
        Ok(config.settings.clone())
    }

    pub fn policy_of(&self, job: &Job) -> Policy {
        job.record.spec.policy.unwrap_or(self.config().settings.policy)
    }
}
