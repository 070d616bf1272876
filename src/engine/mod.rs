//! What the extension and the command line do with jobs. `docs/architecture.md` says which part may use which.

pub mod jobs;
pub mod launch;
pub mod messages;
pub mod monitor;
pub mod protocol;
pub mod requests;
pub mod server;
pub mod services;
