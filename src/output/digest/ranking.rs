//! What each line of a failed run is worth to one who must mend it.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::failure::fading;
use super::insurance::insurance;
use super::line::{Role, shape_of, test_name};
use super::passage::Entry;
use super::selection::USUAL_BYTES;
use super::suspects::Suspect;
use crate::output::signs::{CALL, LIBRARY, SUMMARY, TALLY};

/// Lines that begin alike are items of one list.
const OPENING_CHARS: usize = 6;
/// Beside a sure cause, what a program logs in passing must be worth more than this.
const CHATTER_WORTH: f32 = 0.7;
/// How far apart the counts of one tally may stand.
const TALLY_LINES: u64 = 4;

pub type Offers<'a> = Vec<(f32, &'a Entry)>;

/// The worthiest first.
pub fn rank<'a>(suspects: &[Suspect<'a>], passages: &'a [Vec<Entry>], budget: usize) -> Offers<'a> {
    let (mut offers, echoes) = of_failures(suspects, budget);
    // A report that is printed again at the end adds nothing.
    let is_told = |(worth, entry): &&(f32, &Entry)| *worth >= 0.6 || !entry.has_words();
    let told: HashMap<&str, _> =
        offers.iter().rev().filter(is_told).map(|(_, entry)| (entry.gist(), entry.id)).collect();
    let is_repeat = |entry: &&Entry| entry.indent > 0 && told.get(entry.gist()).is_some_and(|id| *id != entry.id);
    let mut end: Offers = passages.last().map(|end| of_end(end, suspects)).unwrap_or_default();
    let is_test_run = suspects.iter().any(|it| it.is_certain() && it.failure.title.is_some());
    let repeated_to = end.iter().map(|(_, entry)| *entry).filter(is_repeat).map(|entry| entry.id).max();
    end.retain(|(_, entry)| !is_test_run || Some(entry.id) > repeated_to);
    offers.extend(end);
    offers.extend(of_tallies(passages));
    offers.extend(insurance(suspects, passages));
    if suspects.iter().any(Suspect::is_sure) {
        offers.retain(|(worth, entry)| *worth > CHATTER_WORTH || !entry.is_chatter());
    }
    offers.retain(|(_, entry)| !echoes.contains(&entry.id));
    without_repeats(offers)
}

/// The lines of each distinct failure and the names of the others; and the lines that only print an error again.
fn of_failures<'a>(suspects: &[Suspect<'a>], budget: usize) -> (Offers<'a>, HashSet<(u64, usize)>) {
    let mut order: Vec<&Suspect> = suspects.iter().collect();
    order.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    let has_cause = suspects.iter().any(Suspect::is_sure);
    // The others may follow from the first.
    let first = suspects.iter().find(|it| it.is_sure()).map(|first| first.failure.head.id);

    // Each failure or name lowers the worth of the next, and less so with more room.
    let step = USUAL_BYTES as f32 / budget.max(USUAL_BYTES) as f32;
    let (mut offers, mut echoes) = (Vec::new(), HashSet::new());
    let (mut kinds, mut details, mut names) = (HashMap::new(), HashSet::new(), HashSet::new());
    let (mut distinct, mut titles) = (Vec::new(), 0.0);
    for Suspect { weight, failure, .. } in order {
        let head = failure.head;
        let is_heading = |title: &Entry| failure.reason.is_empty() && title.body().ends_with(':');
        if failure.title.is_some_and(is_heading) {
            continue;
        }
        if let Some(title) = failure.title.filter(|title| names.insert(test_name(title.body()))) {
            offers.push((weight.max(0.85) * 0.8 / (1.0 + titles / 40.0), title));
            titles += step;
        }
        // A test's name and its message both signal one failure.
        let is_title = head.role == Role::Title;
        if !failure.kind.is_empty() && details.insert((&failure.detail, is_title)) {
            let alike = kinds.entry((&failure.kind, is_title)).or_insert(0.0);
            let doubt = if has_cause && !matches!(head.role, Role::Cause | Role::Title) { 0.8 } else { 1.0 };
            distinct.push((if first == Some(head.id) { 1.05 } else { weight * doubt / (1.0 + *alike / 6.0) }, failure));
            *alike += step;
        } else if head.is_place && failure.title.is_none() {
            echoes.extend(failure.own.iter().chain([&head]).map(|entry| entry.id));
        }
    }
    distinct.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (before, (weight, failure)) in distinct.into_iter().enumerate() {
        // Of many failures, the later ones keep their message and lose the rest.
        let before = before as f32 * step;
        let share = |worth: f32| weight * worth.powf(1.0 + before / 12.0) / (1.0 + before / 60.0);
        offers.extend(failure.parts.iter().map(|&(worth, entry)| (share(worth), entry)));
    }
    (offers, echoes)
}

/// The last counts of failures, and beside the very last, those of what passed.
fn of_tallies(passages: &[Vec<Entry>]) -> Offers<'_> {
    let counts = || {
        passages.iter().flatten().rev().filter(|it| !it.is_filler() && !matches!(it.role, Role::Warning | Role::Noise))
    };
    let mut offers: Offers = fading(0.9, 0.8, counts().filter(|entry| entry.is(&TALLY)).take(5)).collect();
    if let Some(line) = offers.first().map(|(_, last)| last.id.0) {
        offers.extend(fading(
            0.8,
            0.95,
            counts().filter(|it| it.id.0.abs_diff(line) <= TALLY_LINES && it.is(&SUMMARY)),
        ));
    }
    offers
}

/// The log's last lines, and more of them the less is known.
fn of_end<'a>(end: &'a [Entry], suspects: &[Suspect]) -> Offers<'a> {
    let said = || end.iter().rev().filter(|entry| !entry.is_filler() && !entry.is_routine());
    let words = || said().filter(|entry| entry.role != Role::Warning);
    // What follows a runner's word of failure only cleans up.
    let last_sign = end.iter().rev().enumerate().find(|(_, entry)| entry.is_strong());
    let has_cleanup = last_sign.is_some_and(|(after, entry)| after > 8 && entry.role == Role::Wrapper);
    let trust = if has_cleanup { 0.45 } else { 1.0 };
    let mut offers: Offers = fading(0.85 * trust, 0.72, words().take(8)).collect();
    offers.extend(fading(0.8, 1.0, end.last().filter(|last| last.role != Role::Detail || suspects.is_empty())));
    if !suspects.iter().any(Suspect::is_sure) {
        offers.extend(fading(0.7 * trust, 0.965, said()));
        // Or the scraps of text in it would pass for all the output.
        offers.extend(end.iter().rfind(|entry| entry.is_binary()).map(|entry| (0.9, entry)));
    }
    // What breaks a routine is worth a look.
    let is_located = |it: &Suspect| it.failure.title.is_some() || it.failure.head.is_place;
    if end.iter().any(Entry::is_routine) && !suspects.iter().any(is_located) {
        offers.extend(fading(0.45 * trust, 0.97, words().filter(|entry| entry.alike == 1)));
        offers.extend(fading(0.75 * trust, 1.0, end.iter().rfind(|entry| entry.is_routine())));
    }
    offers
}

/// Each line once, at its best offer, and for less the more that are like it come before.
fn without_repeats(offers: Offers) -> Offers {
    let mut best = BTreeMap::new();
    for (worth, entry) in offers {
        let (known, _) = best.entry(entry.id).or_insert((worth, entry));
        *known = known.max(worth);
    }
    let mut ranked: Offers = best.into_values().collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let (mut openings, mut shapes, mut texts) = (HashMap::new(), HashMap::new(), HashMap::new());
    for (worth, entry) in &mut ranked {
        let (alike, same) = (shapes.entry(shape_of(entry.gist())).or_insert(0), texts.entry(entry.gist()).or_insert(0));
        *worth *= if entry.role == Role::Cause || entry.is_value { 0.97f32 } else { 0.9 }.powi(*alike);
        *worth *= if entry.is_place { 0.2f32 } else { 0.6 }.powi(*same);
        (*alike, *same) = (*alike + 1, *same + 1);
        // Mere context also loses for being common.
        let is_context = !entry.is_value && *worth < if entry.is_place { 0.6 } else { 0.75 };
        if is_context && matches!(entry.role, Role::Plain | Role::Noise | Role::Hint) {
            let opening =
                openings.entry(shape_of(entry.gist()).chars().take(OPENING_CHARS).collect::<String>()).or_insert(0);
            *worth *= 0.95f32.powi(*opening);
            *opening += i32::from(!entry.is_place && !entry.is(&CALL));
            *worth *= if entry.is_routine() {
                0.4
            } else if entry.alike > 4 || entry.is(&LIBRARY) {
                0.8
            } else {
                1.0
            };
        }
    }
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked
}
