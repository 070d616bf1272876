//! The one way to run a child Pi.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use super::plan::Child;
use super::say;
use crate::job::FOLDER_VARIABLE;
use crate::output::{count_of, one_line};
use crate::sys::files;

/// Fewer than prose has, so that code and other scripts fit too.
const BYTES_IN_TOKEN: u64 = 3;
/// For the system prompt and the answer, or a quarter of a small context.
const RESERVED_TOKENS: u64 = 16_384;
/// For each answer of another child that the prompt will gain, or a sixteenth of a small context.
const ANSWER_TOKENS: u64 = 4096;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Message {
    provider: String,
    model: String,
    content: Vec<Value>,
    stop_reason: String,
    error_message: Option<String>,
}

#[derive(Default)]
struct Used {
    input: u64,
    cached: u64,
    output: u64,
    dollars: f64,
    requests: u64,
}

pub struct Reply {
    pub text: String,
    pub command_line: Vec<String>,
    pub prompt_path: PathBuf,
    pub events_path: PathBuf,
}

#[derive(Clone)]
pub struct Runner {
    pi: Vec<String>,
    pub folder: PathBuf,
    used: Arc<Mutex<Used>>,
}

impl Child {
    pub fn ensure_fits(&self, prompt: &str, answers_to_come: u64) -> Result<()> {
        let Some(all) = self.context_tokens else { return Ok(()) };
        let needed = prompt.len() as u64 / BYTES_IN_TOKEN;
        let room = all - RESERVED_TOKENS.min(all / 4) - answers_to_come * ANSWER_TOKENS.min(all / 16);
        ensure!(
            needed <= room,
            "The prompt and its background take about {needed} tokens, and {}/{} has room for {room}.",
            self.provider,
            self.model
        );
        Ok(())
    }

    fn arguments(&self) -> Vec<String> {
        let mut words = vec!["--mode", "json", "--provider", &self.provider, "--model", &self.model];
        words.extend(["--no-skills", "--no-prompt-templates", "--no-themes", "--no-context-files"]);
        words.extend((self.loads_extensions != Some(true)).then_some("--no-extensions"));
        let tools = self.tools.as_deref().unwrap_or_default().join(",");
        words.extend(if tools.is_empty() { vec!["--no-tools"] } else { vec!["--tools", &tools] });
        words.extend(self.thinking.iter().flat_map(|level| ["--thinking", level]));
        words.into_iter().map(String::from).chain(self.extra_arguments.clone().unwrap_or_default()).collect()
    }
}

/// Follows one child's messages.
#[derive(Default)]
struct Progress {
    turns: u64,
    tool_calls: u64,
    /// An extension may have the child go on after it has answered.
    earlier_answers: Vec<String>,
    last: Option<Message>,
}

impl Progress {
    /// Returns a line for each tool call. It fails as soon as the child would pass a limit.
    fn take(&mut self, message: Message, child: &Child) -> Result<Vec<String>> {
        let Message { provider, model, .. } = &message;
        let is_asked_for = child.is_virtual == Some(true) || (provider, model) == (&child.provider, &child.model);
        ensure!(is_asked_for, "Pi used {provider}/{model} in its place");
        let calls = message.content.iter().filter(|block| block["type"] == "toolCall");
        let calls: Vec<String> =
            calls.map(|call| format!("{} {}", call["name"].as_str().unwrap_or("?"), call["arguments"])).collect();
        self.turns += u64::from(message.stop_reason != "error");
        self.tool_calls += calls.len() as u64;
        if let Some(limit) = child.max_turns.filter(|&limit| self.turns + u64::from(!calls.is_empty()) > limit) {
            bail!("it had no answer within its limit of {} (maxTurns)", count_of(limit, "turn"));
        }
        if let Some(limit) = child.max_tool_calls.filter(|&limit| self.tool_calls > limit) {
            bail!("it passed its limit of {} (maxToolCalls)", count_of(limit, "tool call"));
        }
        self.earlier_answers.extend(self.last.replace(message).and_then(|earlier| earlier.answer().ok()));
        Ok(calls)
    }

    /// `None` if the child has said nothing.
    fn answer(&self) -> Result<Option<String>> {
        let last = self.last.as_ref().map(Message::answer).transpose()?;
        Ok(last.map(|last| [&self.earlier_answers[..], &[last]].concat().join("\n\n")))
    }
}

impl Message {
    fn answer(&self) -> Result<String> {
        match (self.stop_reason.as_str(), &self.error_message) {
            ("stop", _) => {}
            ("length", _) => bail!("its answer was cut off at the model's output limit"),
            (_, Some(error)) => bail!("{error}"),
            (reason, None) => bail!("it stopped before its answer ({reason})"),
        }
        let texts = self.content.iter().filter(|block| block["type"] == "text");
        let text = texts.filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n");
        ensure!(!text.trim().is_empty(), "its answer is empty");
        Ok(text)
    }
}

impl Runner {
    pub fn new(pi: Vec<String>, folder: PathBuf) -> Self {
        Self { pi, folder, used: Arc::default() }
    }

    pub fn cost(&self) -> String {
        let Used { input, cached, output, dollars, requests } = *self.used.lock();
        let cached = if cached > 0 { format!(", {cached} of them cached") } else { String::new() };
        let dollars = if dollars > 0.0 { format!(", for ${dollars:.4}") } else { String::new() };
        let requests = count_of(requests, "request");
        format!("Used {} tokens ({input} in{cached}; {output} out) in {requests}{dollars}.", input + output)
    }

    /// After an error the child may still run: the caller ends the job.
    pub fn ask(&self, role: &str, child: &Child, prompt: &str) -> Result<Reply> {
        let name = format!("{}/{}", child.provider, child.model);
        say(&format!("[{role}] starts on {name}"));
        self.converse(role, child, prompt).with_context(|| format!("the {role} on {name} failed"))
    }

    fn converse(&self, role: &str, child: &Child, prompt: &str) -> Result<Reply> {
        child.ensure_fits(prompt, 0)?;
        let own = self.folder.join(role.replace(' ', "-"));
        files::ensure_dir(&own)?;
        let [prompt_path, events_path, errors_path] =
            ["prompt.txt", "events.jsonl", "stderr.txt"].map(|name| own.join(name));
        files::create(&prompt_path)?.write_all(prompt.as_bytes())?;
        let command_line =
            [self.pi.clone(), vec!["--session-dir".into(), own.display().to_string()], child.arguments()].concat();
        let mut command = Command::new(&command_line[0]);
        command.args(&command_line[1..]).env_remove("PI_BG_FEATURES").env_remove(FOLDER_VARIABLE);
        command.stdin(File::open(&prompt_path)?).stdout(Stdio::piped()).stderr(files::create(&errors_path)?);
        let mut process = command.spawn().context("Pi can't be started")?;

        let (mut progress, mut events) = (Progress::default(), files::create(&events_path)?);
        for line in BufReader::new(process.stdout.take().context("Pi has no output")?).split(b'\n') {
            let line = line?;
            events.write_all(&[&line[..], b"\n"].concat())?;
            let Ok(event) = serde_json::from_slice::<Value>(&line) else { continue };
            if event["type"] == "compaction_end" && event["result"]["usage"].is_object() {
                self.count(&event["result"]["usage"]);
            } else if event["type"] == "message_end" && event["message"]["role"] == "assistant" {
                self.count(&event["message"]["usage"]);
                for call in progress.take(Message::deserialize(&event["message"])?, child)? {
                    say(&format!("[{role}] turn {}: {}", progress.turns, one_line(&call, 200)));
                }
            }
        }
        let status = process.wait()?;
        let Some(text) = progress.answer()?.filter(|_| status.success()) else {
            let complaint = String::from_utf8_lossy(&fs::read(&errors_path)?).into_owned();
            let hint = complaint.contains("Unknown provider").then_some(" A child loads no extension unless asked to.");
            bail!("Pi ended with no answer ({status}). {}{}", one_line(&complaint, 500), hint.unwrap_or(""));
        };
        say(&format!("[{role}] answered after {}", count_of(progress.turns, "turn")));
        Ok(Reply { text, command_line, prompt_path, events_path })
    }

    fn count(&self, usage: &Value) {
        let (mut used, tokens) = (self.used.lock(), |kind: &str| usage[kind].as_u64().unwrap_or(0));
        used.input += tokens("input") + tokens("cacheRead") + tokens("cacheWrite");
        used.cached += tokens("cacheRead");
        used.output += tokens("output");
        used.dollars += usage["cost"]["total"].as_f64().unwrap_or(0.0);
        used.requests += 1;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn outcome(limits: (u64, u64), messages: &[(&str, &str, usize)]) -> Result<String> {
        let child =
            json!({"provider": "p", "model": "m", "contextTokens": 9, "maxTurns": limits.0, "maxToolCalls": limits.1});
        let (child, mut progress) = (from_value(child)?, Progress::default());
        for &(model, stop, calls) in messages {
            let content =
                [vec![json!({"type": "text", "text": "hi"})], vec![json!({"type": "toolCall"}); calls]].concat();
            let message = json!({"provider": "p", "model": model, "stopReason": stop, "content": content});
            progress.take(from_value(message)?, &child)?;
        }
        Ok(progress.answer()?.unwrap())
    }

    #[test]
    fn only_a_whole_answer_of_the_right_model_within_its_limits_counts() {
        let (work, end) = (("m", "toolUse", 2), ("m", "stop", 0));
        assert_eq!(outcome((2, 2), &[work, ("m", "error", 0), end]).unwrap(), "hi");
        assert_eq!(outcome((9, 9), &[end, work, end]).unwrap(), "hi\n\nhi", "a later remark replaces nothing");
        for (limits, messages, error) in [
            ((1, 9), vec![work], "limit of 1 turn"),
            ((9, 3), vec![work, work], "limit of 3 tool calls"),
            ((9, 9), vec![("other", "stop", 0)], "Pi used p/other"),
            ((9, 9), vec![("m", "length", 0)], "cut off"),
            ((9, 9), vec![work], "before its answer"),
        ] {
            let found = outcome(limits, &messages).unwrap_err().to_string();
            assert!(found.contains(error), "{found}");
        }
    }
}
