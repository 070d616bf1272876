//! What the extension and the command line do with jobs. Each part uses only those above it in this list.

pub mod monitor;

pub mod protocol;

pub mod messages;

pub mod jobs;

pub mod launch;

pub mod requests;

pub mod server;
