//! One child with Pi's usual tools, and local evidence of what it was asked and what it wrote.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::child::Runner;
use super::plan::Attested;
use crate::job::ATTESTATION_FILE;
use crate::output::one_line;
use crate::sys::{self, files};

fn git(arguments: &[&str]) -> Result<String> {
    let output = Command::new("git").arg("--no-optional-locks").args(arguments).output().context("git can't be run")?;
    ensure!(output.status.success(), "git {}: {}", arguments[0], String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
}

fn evidence(path: &Path) -> Result<Value> {
    let (mut file, mut hash, mut chunk) = (File::open(path)?, Sha256::new(), vec![0; 1 << 16]);
    while let length @ 1.. = file.read(&mut chunk)? {
        hash.update(&chunk[..length]);
    }
    let hash: String = hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
    Ok(json!({ "path": path, "sha256": hash }))
}

impl Attested {
    /// Where the report is, with every link followed. Its last parts need not exist yet.
    fn report(&self) -> Result<PathBuf> {
        let (project, path) = (fs::canonicalize(".")?, std::path::absolute(&self.report_path)?);
        let existing = path.ancestors().find(|part| part.symlink_metadata().is_ok()).unwrap_or(&project);
        let real: PathBuf = fs::canonicalize(existing)?.join(path.strip_prefix(existing)?).components().collect();
        let is_plain = |part: Component| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
        let is_inside = real.strip_prefix(&project).is_ok_and(|inside| inside.components().all(is_plain));
        ensure!(is_inside && !real.is_dir(), "reportPath must name a file inside the project, and outside .git.");
        Ok(real)
    }

    /// The tree is clean but for the report. Returns git's commit and tree.
    pub fn check(&self) -> Result<(String, String)> {
        self.child.ensure_fits(&self.prompt, 0)?;
        let except = format!(":(exclude,literal){}", self.report()?.display());
        let changes =
            git(&["status", "--porcelain", "--untracked-files=all", "--ignore-submodules=none", "--", ":/", &except])?;
        ensure!(changes.is_empty(), "The git tree is not clean: {}", one_line(&changes, 300));
        Ok((git(&["rev-parse", "HEAD"])?, git(&["rev-parse", "HEAD^{tree}"])?))
    }

    pub fn run(&self, runner: &Runner) -> Result<String> {
        let written_at = || self.report().ok()?.metadata().ok().filter(fs::Metadata::is_file)?.modified().ok();
        let (head, earlier, started_at) = (self.check()?, written_at(), sys::now_ms());
        let reply = runner.ask("agent", &self.child, &self.prompt)?;
        // What it has left running could change the tree afterwards.
        super::stop_children();
        ensure!(self.check()? == head, "The run has moved git's HEAD.");
        ensure!(written_at().is_some_and(|at| Some(at) != earlier), "The run did not write {}.", self.report_path);
        let (report, path) = (self.report()?, runner.folder.join(ATTESTATION_FILE));
        let attestation = json!({
            "format": 1,
            "command_line": reply.command_line,
            "cwd": fs::canonicalize(".")?,
            // The run fails if its events name any other.
            "provider": self.child.provider,
            "model": self.child.model,
            "commit": head.0,
            "tree": head.1,
            "started_at": started_at,
            "ended_at": sys::now_ms(),
            "prompt": evidence(&reply.prompt_path)?,
            "events": evidence(&reply.events_path)?,
            "report": evidence(&report)?,
        });
        files::write_json(&path, &attestation).context("the attestation can't be written")?;
        Ok(format!("Attestation: {}\nReport: {}\n\n{}", path.display(), report.display(), reply.text))
    }
}
