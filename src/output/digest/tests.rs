use std::path::Path;

use proptest::prelude::*;

use super::*;
use crate::testing::{log_of, seeded};

#[derive(serde::Deserialize)]
struct Sample {
    log: String,
    exit: Option<i32>,
    must_show: Vec<String>,
    must_not_show: Vec<String>,
}

fn check_samples(folder: &str) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/logs").join(folder);
    let samples: Vec<Sample> = serde_json::from_slice(&std::fs::read(folder.join("expected.json")).unwrap()).unwrap();
    let mut faults = Vec::new();
    for sample in &samples {
        let verdict = if sample.exit == Some(0) { Verdict::Fine } else { Verdict::Failed };
        let text = digest(&Log::open(&folder.join(&sample.log)).unwrap(), 1, verdict, 4096, |_| false).text;
        println!("=== {} ({} bytes)\n{text}", sample.log, text.len());
        assert!(text.len() <= 4096);
        let missing = sample.must_show.iter().filter(|part| !text.contains(*part));
        let stale = sample.must_not_show.iter().filter(|part| text.contains(*part));
        faults.extend(missing.chain(stale).map(|part| format!("{}: {part}", sample.log)));
    }
    assert!(!samples.is_empty() && faults.is_empty(), "{faults:#?}");
}

#[test]
fn real_logs_show_what_is_needed_to_act() {
    check_samples("common-tools");
}

#[test]
fn so_do_the_logs_of_other_ecosystems() {
    check_samples("other-ecosystems");
}

#[test]
fn so_do_those_of_runners_servers_and_machine_formats() {
    check_samples("runners-and-json");
}

#[test]
fn so_do_those_in_which_the_cause_lies_amid_noise() {
    check_samples("cause-amid-noise");
}

#[test]
fn so_do_those_of_sanitizers_linters_and_tools_with_words_of_their_own() {
    check_samples("uncommon-wording");
}

#[test]
fn so_do_those_in_which_the_cause_lies_far_from_the_end() {
    check_samples("cause-far-from-end");
}

fn failed(log: &str) -> String {
    digest(&log_of(log.as_bytes()), 1, Verdict::Failed, 4000, |_| false).text
}

fn fixture(path: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/logs").join(path)).unwrap()
}

#[test]
fn a_prefix_and_another_programs_lines_change_no_verdict() {
    let prefixes = [
        ("web-1  | ", "db-1   | "),
        ("cart:test: ", "api:test: "),
        ("[web] ", "[api] "),
        ("#12 3.141 ", "#9 0.512 "),
        ("web: ", "api: "),
        ("packages/web test: ", "packages/api test: "),
        ("build\tRun tests\t2026-01-02T03:04:05.1234567Z ", "lint\tRun lint\t2026-01-02T03:04:05.1234567Z "),
        ("[2026-01-02T03:04:05.123Z] ", ""),
        ("03:04:05 ", ""),
    ];
    let mut faults = Vec::new();
    for folder in ["common-tools", "other-ecosystems"] {
        let samples: Vec<Sample> = serde_json::from_str(&fixture(&format!("{folder}/expected.json"))).unwrap();
        for (sample, (ours, theirs)) in
            samples.iter().flat_map(|sample| prefixes.iter().map(move |pair| (sample, pair)))
        {
            let log = fixture(&format!("{folder}/{}", sample.log));
            if sample.exit.is_none_or(|code| code == 0) || log.contains('\r') {
                continue;
            }
            let other = |at: usize| {
                if theirs.is_empty() || at % 8 < 7 {
                    String::new()
                } else {
                    format!("{theirs}  ✔ serves {at}\n{theirs}\n").repeat(3)
                }
            };
            let text = failed(
                &log.lines().enumerate().map(|(at, line)| format!("{ours}{line}\n{}", other(at))).collect::<String>(),
            );
            faults.extend(
                sample
                    .must_show
                    .iter()
                    .filter(|part| !text.contains(*part))
                    .map(|part| format!("{} behind {ours}: {part}", sample.log)),
            );
            assert!(ours.len() < 8 || text.matches(ours).count() <= 3, "{text}");
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn what_killed_a_server_leads() {
    let text = failed(&fixture("runners-and-json/server-dies.log"));
    assert!(text.find("OSError").unwrap() < text.find("KeyError").unwrap(), "{text}");
}

#[test]
fn a_success_counts_warnings_that_its_tool_does_not() {
    let steps: String = (0..30)
        .map(|at| format!("cc -c m{at}.c\nm{at}.c:1:1: {}: unused\n", if at < 3 { "warning" } else { "note" }))
        .collect();
    let text = digest(&log_of(steps.as_bytes()), 1, Verdict::Fine, 4000, |_| false).text;
    assert!(text.ends_with("[3 warnings]"), "{text}");
}

#[test]
fn a_cause_is_found_anywhere_and_outranks_a_wrapper() {
    let filler: String = (0..30_000).map(|step| format!("test handles_error_{step} ... ok\n")).collect();
    let log = format!("error: could not compile `a`\n{filler}src/a.c:3:1: error: no such type\n{filler}done\n");
    let text = digest(&log_of(log.as_bytes()), 1, Verdict::Failed, 300, |_| false).text;
    assert!(text.starts_with("30002: src/a.c:3:1: error: no such type\n") && text.ends_with("60003: done"), "{text}");
}

#[test]
fn a_tally_counts_whatever_it_counts_last() {
    for tally in ["9 tests run: 7 passed, 2 failed, 0 skipped", "7 Passed | 2 Failed | 0 Skipped", "2 failed; 7 ok"] {
        assert_eq!(line::role_of(tally, tally), Role::Tally, "{tally}");
    }
    for passed in ["fails with 2 errors ... ok", "error 404 ok", "test_error_2 skipped", "  Passed"] {
        assert_eq!(line::role_of(passed, passed), Role::Passing, "{passed}");
    }
}

#[test]
fn what_breaks_a_routine_is_shown_though_it_has_no_sign() {
    let routine: String = (0..150).map(|at| format!("copied part {at}\n")).collect();
    for last_words in ["", "error: see above\n"] {
        let text = failed(&format!("{routine}part 7 is a directory\n{routine}{last_words}"));
        assert!(text.contains("151: part 7 is a directory") && text.contains("301: copied part 149"), "{text}");
    }
}

#[test]
fn a_verdict_finds_the_output_that_came_long_before_it() {
    let runs: String = (0..60).map(|at| format!("=== RUN   TestRate/b{at}\n    a_test.go:9: loaded\n")).collect();
    let rest = "--- PASS: TestOther (0.00s)\n".repeat(2) + "=== RUN   TestOther\n";
    let text = failed(&format!(
        "=== RUN   TestRate/a\n    a_test.go:7: rate is 19\n{runs}    --- FAIL: TestRate/a (0.00s)\n{}FAIL\n",
        rest.repeat(200)
    ));
    assert!(text.starts_with("2:     a_test.go:7: rate is 19\n"), "{text}");
}

#[test]
fn repeats_collapse() {
    let log = log_of(format!("{}end\n", "retrying\n".repeat(300)).as_bytes());
    assert_eq!(
        digest(&log, 1, Verdict::Failed, 4096, |_| false).text,
        "1: retrying\n[repeated 299 more times]\n301: end"
    );
}

proptest! {
    #![proptest_config(seeded(60))]
    #[test]
    fn a_shown_line_is_as_printed_or_has_a_mark(lines in prop::collection::vec("(error: |web-1  \\| |FAIL )?[=_a-c\"-]{1,500}", 1..60)) {
        let shown = failed(&lines.join("\n"));
        let rows = shown.lines().filter_map(|row| row.split_once(": "));
        let rows: Vec<(usize, &str)> = rows.filter_map(|(number, text)| Some((number.parse().ok()?, text))).collect();
        prop_assert!(!rows.is_empty());
        for (number, text) in rows {
            prop_assert!(text == lines[number - 1] || text.contains('…'));
        }
    }

    #[test]
    fn any_log_keeps_the_budget(
        lines in prop::collection::vec("(error: |FAIL |web-1  \\| |3 failed |GET / |a.rs:1:2 |\x1b\\[2J|\r)?\\PC{0,200}", 0..120),
        budget in 0..4096usize,
        failed: bool,
    ) {
        let verdict = if failed { Verdict::Failed } else { Verdict::Fine };
        prop_assert!(digest(&log_of(lines.join("\n").as_bytes()), 1, verdict, budget, |_| false).text.len() <= budget);
    }
}
