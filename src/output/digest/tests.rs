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

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|at| line(at) + "\n").collect()
}

/// Unlike a number, it makes lines differ in shape.
fn word(number: usize) -> String {
    number.to_string().bytes().map(|digit| char::from(digit - b'0' + b'k')).collect()
}

fn within(log: &str, verdict: Verdict, budget: usize) -> String {
    digest(&log_of(log.as_bytes()), 1, verdict, budget, |_| false).text
}

#[test]
fn the_message_between_a_heading_and_its_stack_comes_before_the_stack() {
    let message = "  The template names a layout\n  that the theme lacks,\n  which is called\n  wide-page\n";
    let stack = lines(30, |at| format!("  lib/render.cmake:{at} (render_{})", word(at)));
    let steps = lines(60, |at| format!("-- Looking for {}", word(at)));
    let log = format!(
        "{steps}CMake Error at site.cmake:4 (message):\n{message}Call Stack (most recent first):\n{stack}{steps}"
    );
    for budget in [450, 4096] {
        let text = within(&log, Verdict::Failed, budget);
        assert!(message.lines().all(|line| text.contains(line)), "{text}");
    }
}

#[test]
fn a_failed_tests_own_words_come_before_its_routine() {
    let routine = |test: usize| lines(12, |at| format!("    db_test.go:20: opened shard {at} of {test}"));
    let passes = lines(20, |at| format!("=== RUN   TestB{at}\n{}--- PASS: TestB{at} (0.00s)", routine(at)));
    let own = format!("{0}    cart_test.go:51: the basket holds 3 pears\n{0}", routine(0));
    let log = format!("{passes}=== RUN   TestCart\n{own}--- FAIL: TestCart (0.00s)\n{passes}FAIL\n");
    let text = within(&log, Verdict::Failed, 300);
    assert!(text.contains("holds 3 pears") && text.contains("FAIL: TestCart"), "{text}");
    assert!(failed(&log).matches("opened shard").count() <= 3, "{}", failed(&log));
}

#[test]
fn an_error_that_is_printed_twice_is_shown_once_with_what_it_names() {
    let errors = |tag: &str| {
        lines(6, |at| {
            let place = format!("/app/src/main/java/shop/Cart.java:[{at},9]");
            format!("[ERROR] {place} cannot find symbol\n{tag}  symbol:   class Of{at}\n{tag}  location: class Cart")
        })
    };
    let goal = "[INFO] BUILD FAILURE\n[ERROR] Failed to execute goal compile on project shop: Compilation failure:\n";
    let text = failed(&format!(
        "[ERROR] COMPILATION ERROR :\n{}{goal}{}[ERROR] -> [Help 1]\n",
        errors(""),
        errors("[ERROR] ")
    ));
    for part in (0..6).flat_map(|at| [format!("[{at},9]"), format!("class Of{at}")]) {
        assert_eq!(text.matches(&part).count(), 1, "{part} in {text}");
    }
}

#[test]
fn a_report_whose_every_line_is_tagged_is_one_error() {
    let facts = lines(40, |at| format!("npm error setting {} is on", word(at)));
    let text = within(
        &format!("npm error the build gave up\n{facts}npm error TypeError: no compiler\n{facts}"),
        Verdict::Failed,
        400,
    );
    assert!(text.contains("gave up") && text.contains("no compiler"), "{text}");
}

#[test]
fn errors_that_a_run_got_over_yield_to_what_ended_it() {
    let lints = lines(40, |at| format!("src/a.py:{at}:1: unused name {}", word(at)));
    let steps = lines(200, |at| format!("packed {}", word(at)));
    let text =
        within(&format!("{lints}{steps}Error: the upload stopped\n  the bucket is full\n"), Verdict::Failed, 400);
    assert!(text.contains("the bucket is full"), "{text}");
}

#[test]
fn the_projects_frame_is_kept_under_libraries_that_no_rule_knows() {
    let frames = |package: &str| lines(30, |at| format!("\tat {package}.Part.{}(Part.java:{at})", word(at)));
    let (above, below) = (frames("io.pooling.core") + &frames("net.mapper.sql"), frames("io.serving"));
    let text = failed(&format!(
        "java.lang.IllegalStateException: closed\n{above}\tat com.shop.Orders.save(Orders.java:41)\n{below}stopped\n"
    ));
    assert!(text.contains("Orders.java:41") && text.lines().count() < 16, "{text}");
}

#[test]
fn an_alert_names_the_exception_and_the_projects_frame_below_a_long_traceback() {
    let frames =
        lines(45, |at| format!("  File \"/env/site-packages/web/app.py\", line {at}, in call\n    await inner()"));
    let request = "INFO:     127.0.0.1:5000 - \"GET /share HTTP/1.1\" 500 Internal Server Error\n";
    let report = format!(
        "{request}ERROR:    Exception in ASGI application\nTraceback (most recent call last):\n{frames}  \
         File \"/app/main.py\", line 9, in share\n    return 1 / count\nZeroDivisionError: division by zero\n"
    );
    let text = failure_at(&log_of(format!("{report}{request}KeyError: 'later'\n").as_bytes()), 2, 600, |_| false).text;
    assert!(["main.py\", line 9", "1 / count", "ZeroDivisionError"].iter().all(|part| text.contains(part)), "{text}");
    assert!(!text.contains("site-packages") && !text.contains("later"), "{text}");
}

#[test]
fn passed_tests_and_routine_steps_are_left_out() {
    let block =
        |at| format!("# Subtest: adds {at}\nok {at} - adds {at}\n  ---\n  duration_ms: 0.{at}\n  type: 'test'\n  ...");
    let (passes, steps) = (lines(45, block), lines(70, |at| format!("   Compiling {} v1.0.0", word(at))));
    for log in [format!("{passes}not ok 46 - rounds\n  ---\n  error: 'off by one'\n  ...\n{passes}# fail 1\n"), steps] {
        for verdict in [Verdict::Failed, Verdict::Fine] {
            let text = within(&log, verdict, 8192);
            assert!(text.lines().count() <= 8 && !text.contains("duration_ms"), "{text}");
        }
    }
}

#[test]
fn a_gap_is_marked_neither_for_a_short_line_nor_between_single_lines() {
    let log = lines(8, |at| format!("a.c:{at}:1: error: no {}\n{}", word(at), "   Compiling a\n   Compiling b"));
    let text = failed(&log.replace("Compiling", "Compiling a unit whose name is long:"));
    assert!(text.matches("error").count() == 8 && !text.contains('…'), "{text}");
    let text = failed(&format!("{log}error: no type\n  |\n  = wanted a list\n"));
    assert!(text.ends_with("25: error: no type\n26:   |\n27:   = wanted a list"), "{text}");
}

#[test]
fn a_suites_name_is_no_failure() {
    for name in ["  error handling", "error handling", "  TypeError", "  Error cases of the parser"] {
        let run = format!("{name}\n    when empty\n      ✓ throws\n{}", lines(20, |at| format!("  ✓ adds {at}")));
        assert!(!shows_failure(&log_of(run.as_bytes())), "{name}");
        let log = format!("{run}  1) rounds\n     AssertionError: 2 is not 3\n");
        assert!(!failed(&log).contains(name), "{}", failed(&log));
        assert_eq!(gist(&log_of(log.as_bytes()), true).unwrap(), "AssertionError: 2 is not 3");
    }
}

#[test]
fn more_room_goes_to_more_failures_and_not_to_padding() {
    let chatter = lines(200, |at| format!("loaded {}", word(at)));
    let log =
        |count| lines(count, |at| format!("src/a.c:{at}:1: error: no member {} in this struct", word(at))) + &chatter;
    let shown = |count, budget| within(&log(count), Verdict::Failed, budget);
    assert!(shown(120, 8192).matches("error").count() > shown(120, 4096).matches("error").count() * 3 / 2);
    assert!(shown(1, 8192).len() < 500, "{}", shown(1, 8192));
}

fn build_with_warnings() -> String {
    lines(40, |at| {
        let file = format!("{}.c", word(at));
        format!(
            "cc -Werror=implicit-function-declaration -c {file}\n{file}: In function 'run':\n\
             {file}:1:9: warning: unused parameter 'x' [-Wunused-parameter]\n    1 | int run(int x) {{\n      |         ^"
        )
    })
}

#[test]
fn warnings_are_shown_only_if_they_are_what_failed_the_build() {
    let end = "cc1: some warnings being treated as errors\nmake: *** [Makefile:4: z.o] Error 1\n";
    let text = failed(&format!("{}z.c:2:3: error: implicit declaration of 'go'\n{end}", build_with_warnings()));
    assert!(text.starts_with("201: z.c:2:3: error") && text.lines().count() == 3, "{text}");

    let chatter = lines(60, |at| format!("stored {}", word(at)));
    let text =
        failed(&format!("{chatter}Shop.hs:4:1: Warning:\n    no method total\nStopped due to -Werror\n{chatter}"));
    assert!(text.contains("Shop.hs:4:1") && text.contains("no method total"), "{text}");
}

#[test]
fn a_build_that_passed_gives_its_last_word_and_only_the_count_of_its_warnings() {
    let objects: String = (0..80).map(|at| format!(" {}.o", word(at))).collect();
    let text = within(&format!("{}cc -o app{objects}\n", build_with_warnings()), Verdict::Fine, 4096);
    assert!(text.starts_with("201: cc -o app") && text.ends_with("\n[40 warnings]") && text.len() < 150, "{text}");

    let warnings = lines(40, |at| format!("▲ [WARNING] {} is large\n  Split it up.", word(at)));
    assert_eq!(within(&format!("Wrote site\n{warnings}"), Verdict::Fine, 4096), "1: Wrote site\n[40 warnings]");
}

/// A runner that prints each failure as it goes, and again at the end.
fn spec_run(failures: &[&str]) -> String {
    let report = |(at, name): (usize, &&str)| {
        format!(
            "✖ {name} (1.5ms)\n  AssertionError [ERR_ASSERTION]: Values differ:\n\n  {at} !== 9\n\n      \
             at check (/app/a.test.js:{at}:4) {{\n    generatedMessage: true,\n    operator: 'strictEqual'\n  }}\n"
        )
    };
    let reports: String = failures.iter().enumerate().map(report).collect();
    let (passes, count) = (lines(20, |at| format!("✔ adds {at} (0.1ms)")), failures.len());
    let counts = format!(
        "ℹ tests {}\nℹ suites 0\nℹ pass 20\nℹ fail {count}\nℹ cancelled 0\nℹ skipped 0\nℹ todo 0\nℹ duration_ms 9\n",
        count + 20
    );
    let again =
        if count > 0 { format!("✖ failing tests:\n{}", reports.replace("1.5ms", "2ms")) } else { String::new() };
    format!("{reports}{passes}{counts}{again}")
}

#[test]
fn a_test_run_gives_its_counts_without_the_empty_ones() {
    let (pass, fail) = (within(&spec_run(&[]), Verdict::Fine, 4096), failed(&spec_run(&["rounds"])));
    assert!(pass.contains("tests 20") && pass.contains("pass 20"), "{pass}");
    assert!(["tests 21", "pass 20", "fail 1", "0 !== 9"].iter().all(|it| fail.matches(it).count() == 1), "{fail}");
    for part in ["warning", "suites", "cancelled", "skipped", "todo", "generatedMessage", "operator"] {
        assert!(!pass.contains(part) && !fail.contains(part), "{pass}\n{fail}");
    }
    let build = within(&lines(20, |at| format!("   Compiling {}", word(at))), Verdict::Fine, 4096);
    assert!(build.ends_with("[0 warnings]"), "{build}");
}

fn dropped_by_tail(log: &str, count: usize) -> Option<String> {
    let all: Vec<&str> = log.lines().collect();
    unseen_failures(&log_of(log.as_bytes()), &all[all.len() - count..].join("\n"), 4000).map(|it| it.text)
}

#[test]
fn a_failure_that_tail_showed_in_another_form_is_not_added() {
    let log = spec_run(&["rounds", "rounds down"]);
    assert_eq!(dropped_by_tail(&log, 18), None);
    assert_eq!(dropped_by_tail(&format!("Error: a mock declined\n✔ logs it\n{log}"), 18), None);
    let text = dropped_by_tail(&log, 9).unwrap();
    assert!(text.contains("✖ rounds (") && text.contains("0 !== 9"), "{text}");
    assert!(!text.contains("rounds down") && !text.contains("1 !== 9"), "{text}");

    let log = "t.py::test_sum FAILED [ 50%]\nt.py::test_ok PASSED [100%]\n____ test_sum ____\n>   assert f() == 2\n\
               E   assert 1 == 2\nt.py:3: AssertionError\nFAILED t.py::test_sum - assert 1 == 2\n1 failed, 1 passed\n";
    assert_eq!(dropped_by_tail(log, 2), None);
    assert!(dropped_by_tail(log, 1).unwrap().contains("assert 1 == 2"));
}

#[test]
fn a_message_is_added_if_tail_showed_only_its_tests_name() {
    let log = "test cart::sums ... FAILED\n\nfailures:\n\n---- cart::sums stdout ----\n\
               thread 'cart::sums' panicked at src/cart.rs:4:9:\nthe cart is empty\n\nfailures:\n    cart::sums\n\n\
               test result: FAILED. 0 passed; 1 failed\n";
    assert!(dropped_by_tail(log, 4).unwrap().contains("the cart is empty"));
    assert_eq!(dropped_by_tail(log, 7), None);
}

#[test]
fn what_a_server_logs_in_passing_is_left_out_beside_a_sure_cause() {
    let info = "INFO:     Shutting down\nINFO:     Waiting for the app.\nINFO:     Finished process [8]\n";
    let traceback =
        "Traceback (most recent call last):\n  File \"/app/main.py\", line 3, in <module>\nNameError: no Api\n";
    let text = within(&format!("{info}{traceback}"), Verdict::Failed, 2000);
    assert!(text.starts_with("4: Traceback") && text.ends_with("no Api"), "{text}");
    assert!(within(info, Verdict::Failed, 2000).contains("Shutting down"));
}

#[test]
fn a_long_list_of_findings_is_shown_from_its_top_whatever_its_words() {
    let rows: [fn(usize) -> String; 3] = [
        |at| format!("src/Cart.php:{at}:Method {} gives too much", word(at)),
        |at| format!("  {at}    Method {} gives too much", word(at)),
        |at| format!(" {at} | ERROR | Method {} gives too much", word(at)),
    ];
    for row in rows {
        let text = within(&format!("In src/Cart.php\n{}Took 3s\n", lines(900, row)), Verdict::Failed, 1000);
        assert!(text.contains("Method k gives") && text.contains("src/Cart.php"), "{text}");
    }
}

#[test]
fn a_message_above_its_place_is_found_in_any_language() {
    let steps = lines(200, |at| format!("packed {}", word(at)));
    let text = failed(&format!("{steps}Fehler: kein solcher Typ\n  --> src/a.rs:3:1\n{steps}"));
    assert!(text.contains("kein solcher Typ") && text.contains("a.rs:3:1"), "{text}");
}

#[test]
fn a_tally_is_known_by_following_the_last_test() {
    let (passes, cleanup) = (lines(20, |at| format!("✓ adds {at}")), lines(40, |at| format!("sent {}", word(at))));
    assert!(within(&format!("{passes}20 bestanden\n{cleanup}"), Verdict::Fine, 4096).contains("20 bestanden"));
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

#[test]
fn binary_output_is_named_whatever_scraps_of_text_it_holds() {
    let is_named = |seed: &u64| {
        let mut random = fastrand::Rng::with_seed(*seed);
        let noise: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(150_000).collect();
        digest(&log_of(&noise), 1, Verdict::Failed, 4096, |_| false).text.contains("[binary output: ")
    };
    assert_eq!((0..100).filter(|seed| !is_named(seed)).collect::<Vec<_>>(), [] as [u64; 0]);
}
