//! Measures the digest on a folder of labelled logs:
//! `DIGEST_LOGS=folder cargo test digest::accuracy -- --ignored --nocapture`.
//! `DIGEST_BUDGET` sets the budget, and `DIGEST_OUT` names a folder to write the digests to.

use super::{Verdict, digest};
use crate::testing::log_of;

/// What `x.json` says of `x.log`.
#[derive(serde::Deserialize)]
struct Label {
    exit: Option<i32>,
    /// Each requirement needs one of its alternatives.
    must_show: Vec<Vec<String>>,
}

#[test]
#[ignore = "needs a folder of logs in DIGEST_LOGS"]
fn share_of_logs_whose_cause_is_shown() {
    let folder = std::fs::read_dir(std::env::var_os("DIGEST_LOGS").expect("DIGEST_LOGS names a folder")).unwrap();
    let budget = std::env::var("DIGEST_BUDGET").map_or(4096, |bytes| bytes.parse().unwrap());
    let mut paths: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|it| it == "log") && path.with_extension("json").exists());
    paths.sort();
    let (mut right, mut bytes) = (0, 0);
    for path in &paths {
        let label: Label = serde_json::from_slice(&std::fs::read(path.with_extension("json")).unwrap()).unwrap();
        let verdict = if label.exit == Some(0) { Verdict::Fine } else { Verdict::Failed };
        let text = digest(&log_of(&std::fs::read(path).unwrap()), 1, verdict, budget, |_| false).text;
        if let Some((out, name)) = std::env::var_os("DIGEST_OUT").zip(path.file_name()) {
            std::fs::write(std::path::Path::new(&out).join(name), &text).unwrap();
        }
        let missing: Vec<_> = label.must_show.iter().filter(|any| !any.iter().any(|it| text.contains(it))).collect();
        if !missing.is_empty() {
            println!("miss {}: {missing:?}", path.display());
        }
        right += usize::from(missing.is_empty());
        bytes += text.len();
    }
    let count = paths.len().max(1);
    println!(
        "{right} of {} right ({:.1}%), {} bytes on average",
        paths.len(),
        100.0 * right as f64 / count as f64,
        bytes / count
    );
}
