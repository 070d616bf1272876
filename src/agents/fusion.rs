//! Three candidates, a blind evaluation and a merge.

use std::sync::mpsc;

use anyhow::{Context, Result, ensure};

use super::child::Runner;
use super::plan::{Fusion, Source};
use super::prompt::{self, LABELS};
use super::public::is_public;
use super::{fetch, say};
use crate::output::{one_line, size};

const MAX_SOURCES: usize = 20;

impl Fusion {
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.sources.len() <= MAX_SOURCES,
            "There are {} sources; the limit is {MAX_SOURCES}.",
            self.sources.len()
        );
        for source in &self.sources {
            fetch::parse(&source.url, is_public).with_context(|| cannot_fetch(source))?;
        }
        self.ensure_fits(&prompt::for_child(&self.task, &[]))
    }

    fn ensure_fits(&self, prompt: &str) -> Result<()> {
        self.candidates.iter().try_for_each(|child| child.ensure_fits(prompt, 0))?;
        self.evaluator.ensure_fits(prompt, LABELS.len() as u64)?;
        self.merger.ensure_fits(prompt, LABELS.len() as u64 + 1)
    }

    pub fn run(&self, runner: &Runner) -> Result<String> {
        let pages = self.sources.iter().map(|source| {
            let text = fetch::page(&source.url, is_public).with_context(|| cannot_fetch(source))?;
            say(&format!("[source] {} of text from {}", size(text.len() as u64), source.url));
            Ok((source, text))
        });
        let pages = pages.collect::<Result<Vec<_>>>()?;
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

fn cannot_fetch(source: &Source) -> String {
    format!("{} can't be fetched", one_line(&source.url, 200))
}
