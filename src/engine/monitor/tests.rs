//! Jobs are played out on a made-up clock, and looked at only when their monitor asks for it.

use proptest::prelude::*;

use super::Breakage::*;
use super::Kind::*;
use super::State::*;
use super::*;
use crate::output::{EVENTFUL, Pattern, Watching};

const BEGIN: u64 = 1_000_000;
const TRACEBACK_FRAME: &str = "  File \"app.py\", line 1, in <module>\n    import db\n";

struct Play {
    traits: Traits,
    /// Each with its time.
    output: Vec<(u64, String)>,
    listens_from: u64,
    edits_at: Option<u64>,
    vitals: fn(u64) -> Vitals,
}

fn idle(_: u64) -> Vitals {
    Vitals { pids: vec![7], latest_start: Some(BEGIN - 100), ..Vitals::default() }
}

fn job(kind: Kind) -> Play {
    let is_endless = matches!(kind, Server | Watcher);
    let start_ms = [(is_endless, 10_000), (kind == Unknown, 3000)].iter().find(|it| it.0).map_or(0, |it| it.1);
    let silent_after_ms = (!is_endless).then_some(120_000);
    let watching = if kind == Watcher { Watching::Notified } else { Watching::Unknown };
    let traits =
        Traits { kind, watching, has_incidents: true, start_ms, grace_ms: 2000, silent_after_ms, ..Traits::default() };
    Play { traits, output: Vec::new(), listens_from: u64::MAX, edits_at: None, vitals: idle }
}

impl Play {
    fn prints(mut self, at: u64, text: &str) -> Self {
        self.output.push((at, text.into()));
        self
    }

    fn each_second(self, text: fn(u64) -> String) -> Self {
        (1..600).fold(self, |play, second| play.prints(second * 1000, &text(second)))
    }

    fn listens(self, listens_from: u64) -> Self {
        Self { listens_from, ..self }
    }

    fn doing(self, vitals: fn(u64) -> Vitals) -> Self {
        Self { vitals, ..self }
    }

    fn tty(mut self) -> Self {
        self.traits.tty = true;
        self
    }

    /// The monitor after each look of ten minutes, with its second.
    fn looks(&self, is_awaited: bool) -> Vec<(u64, Monitor)> {
        let (mut monitor, mut text, mut looks) = (Monitor::new(self.traits), String::new(), Vec::new());
        let (mut output, mut now) = (self.output.iter().peekable(), 0);
        monitor.step(Observation::Started, BEGIN);
        loop {
            let asked = monitor.next_look(is_awaited).map(|at| (at - BEGIN).max(now + 1));
            let next = asked
                .into_iter()
                .chain(self.edits_at.filter(|&at| at > now))
                .chain(output.peek().map(|(at, _)| *at))
                .min();
            let Some(next) = next.filter(|&at| at < 600_000) else { return looks };
            now = next;
            if let Some((_, printed)) = output.next_if(|(at, _)| *at <= now) {
                for (line, number) in printed.lines().zip(text.matches('\n').count() as u64 + 1..) {
                    if crate::output::first_match(&crate::testing::log_of(line.as_bytes()), 1, &*EVENTFUL).is_some() {
                        monitor.step(Observation::Line(number, line.into()), 0);
                    }
                }
                text += printed;
                let printed = Printed { bytes: text.len() as u64, at: BEGIN + now, ..Printed::default() };
                monitor.step(Observation::Printed(printed), BEGIN + now);
                monitor.step(Observation::LastWords(LastWords::of_text(&text)), BEGIN + now);
            }
            if monitor.next_look(is_awaited).is_some_and(|at| at <= BEGIN + now) {
                let urls = (now >= self.listens_from).then(|| "http://localhost:80".into()).into_iter().collect();
                monitor.step(Observation::Processes((self.vitals)(now), urls), BEGIN + now);
            }
            if self.edits_at == Some(now) {
                monitor.looked_at = BEGIN + now;
                monitor.step(Observation::Editing(Position::default().after(text.as_bytes())), BEGIN + now);
                monitor.step(Observation::Edited { is_last_told: false }, BEGIN + now);
            }
            looks.push((now / 1000, monitor.clone()));
        }
    }

    /// The first incident that comes with nobody waiting, and its second.
    fn incident(&self) -> Option<(State, Audience, u64)> {
        self.looks(false).into_iter().find_map(|(at, monitor)| Some((monitor.state, monitor.incident()?.audience, at)))
    }

    /// Each change of what it means to a job that is queued after it.
    fn turns(&self, is_declared: bool) -> Vec<(Turn, u64)> {
        let mut turns: Vec<_> = self.looks(true).iter().map(|(at, monitor)| (monitor.turn(is_declared), *at)).collect();
        turns.dedup_by_key(|turn| turn.0);
        turns.split_off(1)
    }
}

#[test]
fn an_unknown_command_that_listens_holds_its_queue_unless_it_is_said_to_be_a_server() {
    let smoke_test = job(Unknown).listens(500);
    assert_eq!(smoke_test.turns(false), [(Turn::Held, 2)]);
    assert_eq!(smoke_test.turns(true), [(Turn::Now, 0)]);
    assert_eq!(job(Run).listens(500).turns(false), [(Turn::Held, 120)]);
    assert_eq!(job(Run).listens(500).turns(true)[0], (Turn::Now, 0));
}

#[test]
fn only_success_gives_a_turn_at_the_end() {
    for (has_succeeded, turn) in [(true, Turn::Now), (false, Turn::Never)] {
        let (_, mut monitor) = job(Server).listens(0).looks(true).pop().unwrap();
        monitor.step(Observation::Exit { has_succeeded }, 0);
        monitor.step(Observation::Processes(idle(0), monitor.urls.clone()), BEGIN + 700_000);
        assert_eq!((monitor.turn(false), monitor.incident()), (turn, None));
    }
}

#[test]
fn a_known_server_is_ready_when_it_listens_and_not_when_it_falls_quiet() {
    assert_eq!(job(Server).prints(100, "> dev --watch\n").listens(5000).turns(false), [(Turn::Now, 5)]);
    assert_eq!(job(Server).prints(100, "up\n").listens(30_000).turns(false), [(Turn::Held, 10), (Turn::Now, 31)]);
}

#[test]
fn a_reloader_whose_program_fails_to_load_is_broken_however_long_the_traceback() {
    for frames in [1, 20, 200] {
        let traceback =
            format!("Traceback (most recent call last):\n{}ImportError: db\n", TRACEBACK_FRAME.repeat(frames));
        let uvicorn = job(Server).prints(300, "Started reloader process\n").prints(900, &traceback);
        assert!(matches!(uvicorn.turns(false)[..], [(Turn::Held, 5..=6)]));
        assert!(matches!(uvicorn.incident(), Some((Broken(Traceback), Audience::WaitingForReady, 5..=6))));
    }
}

#[test]
fn a_server_stays_ready_through_a_request_that_fails_but_not_through_a_reload_that_does() {
    let traceback = format!("Traceback (most recent call last):\n{TRACEBACK_FRAME}ZeroDivisionError: no\n");
    let serving = || job(Server).listens(0).prints(100, "Application startup complete.\n");
    assert_eq!(serving().prints(9000, &traceback).turns(false), [(Turn::Now, 0)]);
    let reloaded =
        serving().prints(8000, "WatchFiles detected changes in 'app.py'. Reloading...\n").prints(9000, &traceback);
    assert_eq!(reloaded.looks(true).pop().unwrap().1.state, Broken(Traceback));
}

#[test]
fn a_watcher_gives_a_turn_only_with_a_clean_build() {
    let failed =
        "a.ts(1,7): error TS2322: Type 'string' is not assignable.\nFound 1 error. Watching for file changes.\n";
    let tsc = job(Watcher).prints(200, "Starting compilation in watch mode...\n").prints(4000, failed);
    assert_eq!(tsc.turns(false), [(Turn::Held, 5)]);
    let mended = tsc.prints(20_000, "File change detected. Starting incremental compilation...\n");
    let turns = mended.prints(23_000, "Found 0 errors. Watching for file changes.\n").turns(false);
    assert_eq!(turns.iter().find(|turn| turn.0 == Turn::Now), Some(&(Turn::Now, 23)));
}

#[test]
fn a_server_that_will_never_listen_holds_its_queue() {
    let nodemon =
        job(Server).prints(500, "Error: boom\n[nodemon] app crashed - waiting for file changes before starting...\n");
    assert_eq!(nodemon.turns(false), [(Turn::Held, 2)]);
    assert_eq!(job(Server).each_second(|second| format!("took message {second}\n")).turns(false), [(Turn::Held, 10)]);
}

#[test]
fn a_tally_counts_only_as_the_last_output_of_a_known_run() {
    for last_words in ["Waiting for changes to propagate...\n", "12 passed\n", "12 passed\nUploading release\n"] {
        assert!(matches!(job(Unknown).prints(100, last_words).incident(), Some((Silent { .. }, _, 120..))));
    }
    assert!(matches!(
        job(Run).prints(100, "12 passed\nUploading release\n").incident(),
        Some((Silent { .. }, _, 120..))
    ));
    assert!(matches!(job(Run).prints(100, "12 passed\n").incident(), Some((Hung, Audience::Always, 5))));
}

#[test]
fn a_known_run_is_no_server() {
    assert!(matches!(job(Run).listens(0).prints(100, "3 passing (9ms)\n").incident(), Some((Hung, _, 5))));
    assert!(matches!(job(Run).listens(0).incident(), Some((Silent { .. }, Audience::Always, 120..=150))));
    assert_eq!(job(Unknown).listens(0).prints(100, "up\n").incident().map(|it| it.1), Some(Audience::Unattended));
}

#[test]
fn writing_is_progress_and_repeating_is_not() {
    assert_eq!(job(Unknown).doing(|now| Vitals { written: now / 2000, ..idle(0) }).incident(), None);
    assert_eq!(job(Unknown).doing(|now| Vitals { stored: now / 2000, ..idle(0) }).incident(), None);
    assert_eq!(job(Unknown).each_second(|second| format!("row {second}\n")).incident(), None);
    let looping =
        |now| Vitals { pids: vec![7, now as i32], sleeps: vec![1.0], written: now, cpu_ms: now / 300, ..idle(0) };
    let repeats: [fn(u64) -> String; 3] = [
        |_| "bash: no-such-tool: command not found\n".into(),
        |second| format!("12:{:02}:{:02} waiting for the database\n", second / 60, second % 60),
        |second| format!("\r{} waiting", ['⠋', '⠙', '⠹'][second as usize % 3]),
    ];
    for text in repeats {
        let incident = job(Unknown).each_second(text).doing(looping).incident();
        assert!(matches!(incident, Some((Silent { repeats_itself: true }, _, 120..=180))), "{}: {incident:?}", text(1));
    }
}

#[test]
fn a_question_is_found_in_seconds() {
    let editor = "hint: Waiting for your editor to close the file...\nVim: Warning: Output is not to a terminal\n";
    assert!(matches!(job(Unknown).prints(100, editor).incident(), Some((Asking(Question::Editor), _, 1..=3))));
    let asking = [
        job(Run).prints(100, "Ok to proceed? (y) "),
        job(Unknown).tty().prints(100, "package name: (shop) "),
        job(Unknown).tty().doing(|_| Vitals { reads_terminal: true, ..idle(0) }),
    ];
    for play in asking {
        assert!(matches!(play.incident(), Some((Asking(Question::Prompt), Audience::Always, 1..=3))));
    }
}

#[test]
fn no_alarm_is_raised_for_a_job_that_goes_on() {
    let going_on: [fn(u64) -> Vitals; 4] = [
        |now| Vitals { cpu_ms: now / 5, ..idle(0) },
        |now| Vitals { pids: vec![now as i32], latest_start: Some(BEGIN + now), ..idle(0) },
        |_| Vitals { sleeps: vec![30.0], ..idle(0) },
        |_| Vitals { is_paused: true, ..idle(0) },
    ];
    let traceback = format!("Traceback:\n{TRACEBACK_FRAME}OSError: x\n");
    for last_words in ["step 1\n", "Continue? ", "name: ", "3 passed\n", &traceback] {
        for (kind, vitals) in [Run, Unknown].into_iter().flat_map(|kind| going_on.map(|vitals| (kind, vitals))) {
            assert_eq!(
                job(kind).tty().prints(100, last_words).doing(vitals).incident(),
                None,
                "{last_words} {:?}",
                vitals(1)
            );
        }
    }
    assert_eq!(job(Unknown).doing(|_| Vitals { sleeps: vec![900.0], ..idle(0) }).incident(), None);
    assert_eq!(job(Server).tty().prints(100, "press h for help: ").incident(), None);
}

#[test]
fn work_puts_an_alarm_off() {
    let mut light = job(Run).doing(|now| Vitals { cpu_ms: now / 30, ..idle(0) });
    light.traits.silent_after_ms = Some(2000);
    assert_eq!(light.incident(), None);
    let works_for_a_minute = |now: u64| Vitals { cpu_ms: now.min(60_000) / 2, ..idle(0) };
    assert!(matches!(
        job(Run).prints(100, "3 passed\n").doing(works_for_a_minute).incident(),
        Some((Hung, _, 64..=70))
    ));
    assert!(matches!(job(Run).doing(works_for_a_minute).incident(), Some((Silent { .. }, _, 179..=210))));
}

#[test]
fn an_idle_server_or_watcher_is_soon_left_alone() {
    let idlers = [
        job(Server).listens(400).prints(400, "ready in 3 ms\n"),
        job(Watcher).prints(400, "Found 0 errors.\n"),
        job(Server),
    ];
    for play in idlers {
        assert!(play.looks(false).last().is_some_and(|(second, _)| *second < 90));
    }
}

#[test]
fn an_error_is_kept_through_any_burst() {
    let mut monitor =
        job(Server).listens(0).prints(100, "TypeError: x is not a function\n").looks(false).pop().unwrap().1;
    (2..6002).for_each(|line| monitor.step(Observation::Line(line, format!("GET /{line} 200")), 0));
    assert_eq!(monitor.errors.open.iter().map(|error| error.line).collect::<Vec<_>>(), [1]);
}

proptest! {
    #![proptest_config(crate::testing::seeded(100))]
    #[test]
    fn each_match_is_counted_once_however_often_its_line_is_read(steps in prop::collection::vec((0..3u64, any::<bool>()), 0..900)) {
        let (mut monitor, mut lines, pattern) = (Monitor::default(), vec![1], Pattern::new("x").unwrap());
        monitor.step(Observation::Match(1, Some(pattern.row(1, b"x"))), 0);
        for (step, has_row) in steps {
            let line = lines[lines.len() - 1] + step;
            lines.extend((step > 0).then_some(line));
            monitor.step(Observation::Match(line, has_row.then(|| pattern.row(line, b"x"))), 0);
        }
        prop_assert_eq!(monitor.matches.after(0).map(|found| found.count).sum::<u64>(), lines.len() as u64);
        prop_assert_eq!(monitor.matches.after(lines[lines.len() - 1] - 1).count(), 1);
    }
}

/// For how long an edit at 20 s holds things up, to the next tenth of a second, and what comes of it.
fn edit(play: Play) -> (u64, Option<Outcome>) {
    let looks = Play { edits_at: Some(20_000), ..play }.looks(true);
    let mut after = looks.iter().map(|(_, monitor)| monitor).filter(|monitor| monitor.reaction.is_some());
    let settled = after.find(|monitor| !monitor.is_reacting()).unwrap();
    ((settled.looked_at - BEGIN - 20_000).next_multiple_of(100), settled.outcome())
}

#[test]
fn an_edit_holds_things_up_only_while_a_job_reacts() {
    const CLEAN: &str = "Found 0 errors. Watching for file changes.\n";
    const FAILED: &str = "a.ts(1,1): error TS1: no\nFound 1 error. Watching for file changes.\n";
    let tsc = |first| job(Watcher).prints(100, first).prints(20_250, "File change detected.\n");
    let chatty = || job(Server).listens(0).each_second(|second| format!("GET /{second} 200\n"));
    let flask = || job(Server).listens(0).prints(100, " * Restarting with stat\n");
    let cases = [
        (job(Server).listens(0), (200, None)),
        (chatty(), (200, None)),
        (job(Watcher).prints(100, FAILED), (600, None)),
        (flask(), (1300, None)),
        (tsc(CLEAN).prints(22_000, CLEAN), (2100, None)),
        (tsc(CLEAN).prints(22_000, FAILED), (2100, Some(Outcome::NewErrors))),
        (tsc(FAILED).prints(22_000, FAILED), (2100, Some(Outcome::SameErrors))),
        (tsc(FAILED).prints(22_000, CLEAN), (2100, Some(Outcome::Mended))),
        (tsc(FAILED), (5000, Some(Outcome::Rebuilding))),
        (
            flask().prints(21_000, " * Restarting with stat\n").prints(21_200, "ImportError: x\n"),
            (1500, Some(Outcome::NewErrors)),
        ),
    ];
    for (at, (play, expected)) in cases.into_iter().enumerate() {
        assert_eq!(edit(play), expected, "{at}");
    }
}
