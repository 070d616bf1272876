//! Three candidates, a blind evaluation and a merge.

use std::process::Command;
use std::sync::mpsc;

use anyhow::{Context, Result, ensure};

use super::child::Runner;
use super::plan::Fusion;
use super::prompt::{self, LABELS};
use super::say;
use crate::output::size;

const MAX_SOURCES: usize = 20;

impl Fusion {
    pub fn check(&self) -> Result<()> {
        let count = self.sources.len();
        ensure!(count <= MAX_SOURCES, "There are {count} sources; the limit is {MAX_SOURCES}.");
        self.ask_fetcher("check")?;
        self.ensure_fits(&prompt::for_child(&self.task, &[]))
    }

    /// One text for each source.
    fn ask_fetcher(&self, action: &str) -> Result<Vec<String>> {
        let ([program, arguments @ ..], [_, ..]) = (&self.fetcher[..], &self.sources[..]) else { return Ok(vec![]) };
        let mut command = Command::new(program);
        command.args(arguments).arg(action).args(self.sources.iter().map(|source| &source.url));
        // The variable makes a standalone Pi act as Bun, which in the project would obey its `bunfig.toml` and `.env`.
        let output = command.env("BUN_BE_BUN", "1").current_dir("/").output().context("no page can be fetched")?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        serde_json::from_slice(&output.stdout).context("the pages can't be read")
    }

    fn ensure_fits(&self, prompt: &str) -> Result<()> {
        self.candidates.iter().try_for_each(|child| child.ensure_fits(prompt, 0))?;
        self.evaluator.ensure_fits(prompt, LABELS.len() as u64)?;
        self.merger.ensure_fits(prompt, LABELS.len() as u64 + 1)
    }

    pub fn run(&self, runner: &Runner) -> Result<String> {
        let pages: Vec<_> = self.sources.iter().zip(self.ask_fetcher("fetch")?).collect();
        for (source, text) in &pages {
            say(&format!("[source] {} of text from {}", size(text.len() as u64), source.url));
        }
        let answers = self.ask_candidates(runner, prompt::for_child(&self.task, &pages))?;
        let answers = || prompt::with_answers(&self.task, &pages, &answers);
        let evaluation = runner.ask("evaluator", &self.evaluator, &prompt::for_evaluator(&answers()))?;
        let merge = prompt::for_merger(&answers(), &evaluation.text, &self.product);
        Ok(runner.ask("merger", &self.merger, &merge)?.text)
    }

    /// In an order that says nothing of their models. It returns at the first failure.
    fn ask_candidates(&self, runner: &Runner, prompt: String) -> Result<Vec<String>> {
        self.ensure_fits(&prompt)?;
        let (mut candidates, (sender, replies)) = (self.candidates.clone(), mpsc::channel());
        fastrand::shuffle(&mut candidates);
        for (label, child) in LABELS.into_iter().zip(candidates) {
            let (runner, prompt, sender) = (runner.clone(), prompt.clone(), sender.clone());
            let ask = move || {
                sender.send(runner.ask(&format!("candidate {label}"), &child, &prompt).map(|it| (label, it.text)))
            };
            std::thread::Builder::new().spawn(ask)?;
        }
        drop(sender);
        let mut answers = replies.iter().collect::<Result<Vec<_>>>()?;
        ensure!(answers.len() == LABELS.len(), "a candidate was lost");
        answers.sort();
        Ok(answers.into_iter().map(|(_, text)| text).collect())
    }
}
