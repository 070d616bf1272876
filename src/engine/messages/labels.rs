//! The names before the lines of merged logs.

use crate::output::one_line;
use crate::store::Job;

/// No red, which would read as an error.
const COLOURS: [u8; 10] = [36, 33, 35, 32, 34, 96, 93, 95, 92, 94];

/// One for each job, all of one length. A restart keeps its job's colour.
pub fn of(jobs: &[Job], is_for_terminal: bool) -> Vec<String> {
    let has_colour = is_for_terminal && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let lineages: Vec<String> = jobs.iter().map(|job| job.record.lineage()).collect();
    let name_of = |job: &Job| job.record.spec.name.as_ref().map(|name| one_line(name, 20));
    let names: Vec<Option<String>> = jobs.iter().map(name_of).collect();
    let is_shared =
        |at: usize| (0..jobs.len()).any(|other| names[other] == names[at] && lineages[other] != lineages[at]);
    let label = |(at, job): (usize, &Job)| match &names[at] {
        Some(name) if is_shared(at) => format!("{name} {}", job.id()),
        Some(name) => name.clone(),
        None => job.id().to_string(),
    };
    let labels: Vec<String> = jobs.iter().enumerate().map(label).collect();
    let width = labels.iter().map(|label| label.chars().count()).max().unwrap_or(0);
    let paint = |(label, lineage): (&String, &String)| {
        let colour = COLOURS[lineages.iter().position(|it| it == lineage).unwrap_or(0) % COLOURS.len()];
        if has_colour { format!("\x1b[{colour}m{label:<width$} |\x1b[0m") } else { format!("{label:<width$} |") }
    };
    labels.iter().zip(&lineages).map(paint).collect()
}

#[test]
fn a_name_is_cleaned_and_only_a_shared_one_gets_its_id() {
    let named = |(id, name): (u64, Option<&str>)| {
        let mut job = crate::testing::job(id, None);
        job.record.spec.name = name.map(String::from);
        job
    };
    let jobs = [(1, Some("api")), (2, Some("api")), (3, Some("db")), (4, None)].map(named);
    assert_eq!(of(&jobs, false), ["api j1 |", "api j2 |", "db     |", "j4     |"]);
    assert!(!of(&[named((1, Some("\x1b[41mx\ny")))], false)[0].contains(char::is_control));
}
