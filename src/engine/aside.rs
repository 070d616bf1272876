//! What joins a request that is made anyway: the person's starts, a server's new errors, and matches of a `watch`.

use super::calls::Call;
use super::protocol::{Aside, AsideRequest};
use super::report::JobReport;
use super::table::Entry;
use super::telling::{Receipt, Telling};
use super::{Engine, wording};
use crate::log::Log;
use crate::output::{self, LiveError, Pattern};
use crate::store::{Job, Shown};

/// With the preamble and its header, an alert stays under 1 KB.
const ERROR_BYTES: usize = 600;
pub const MATCH_BYTES: usize = 1500;
const MAX_ITEMS: usize = 8;

/// A header, its lines, and one line for the person if they don't know of it.
struct Part(String, Telling, Option<String>);

/// The matches of a job's `watch` that the model has not been shown.
pub struct NewMatches {
    pub header: String,
    pub lines: Telling,
    pub for_person: String,
}

impl NewMatches {
    pub fn of(job: &Job, log: &Log, shown: &Shown, budget: usize) -> Option<Self> {
        let pattern = Pattern::new(job.record.spec.watch.as_deref()?).ok()?;
        let (mut count, mut rows, mut room) = (0, Vec::new(), budget);
        output::scan_all(log, log.first_line_after(shown.shown_to), &pattern, |number, line| {
            if !shown.has_whole(log, number) {
                count += 1;
                if room > 0 {
                    let row = pattern.row(number, line);
                    room = room.saturating_sub(row.cost());
                    rows.extend((room > 0 || rows.is_empty()).then_some(row));
                }
            }
        });
        let (first, header) = (rows.first()?, wording::watch_matched(job, count));
        let receipt = Receipt::for_lines(job, rows.iter().map(|row| (row.first_line(), row.last_line())));
        let for_person = format!("{header}: {}", first.text().trim());
        let text = output::cut(&output::Excerpt(rows).numbered(), budget).into_owned();
        Some(Self { header, lines: Telling::new(text, [receipt.up_to(job, log)]), for_person })
    }
}

impl Engine {
    pub(super) fn aside(&self, request: &AsideRequest, call: &Call) -> Option<Aside> {
        let running = |id: &_| self.table.get(*id).ok().filter(|entry| entry.job.ending.is_none());
        let mut parts: Vec<Part> = request.starts.iter().filter_map(running).take(MAX_ITEMS).map(start).collect();
        let (starts, mut alerted) = (parts.len(), Vec::new());
        for entry in request.errors.iter().filter_map(running) {
            if let Some(part) = (alerted.len() < MAX_ITEMS).then(|| self.new_error(&entry, call)).flatten() {
                alerted.push(entry.job.id());
                parts.push(part);
            }
        }
        let matches = |Entry { job, .. }| {
            let mut shown = call.shown(&job);
            let receipts = parts.iter().flat_map(|part| part.1.receipts());
            receipts.filter(|receipt| receipt.key == job.record.key()).for_each(|receipt| shown.add(&receipt.shown));
            let found = NewMatches::of(&job, &call.log_of(&job).ok()?, &shown, MATCH_BYTES)?;
            Some(Part(format!("{}:", found.header), found.lines, Some(found.for_person)))
        };
        let matches: Vec<Part> =
            request.matches.iter().filter_map(running).filter_map(matches).take(MAX_ITEMS).collect();
        parts.extend(matches);

        let withholds = !self.config().settings.notice_output;
        let pointer = call.tools().logs.as_deref().filter(|_| withholds && parts.len() > starts).map(wording::withheld);
        let lines = parts.iter().filter_map(|part| part.2.clone()).collect();
        let told =
            |Part(header, lines, _)| Telling::from(header).then(if withholds { lines.withheld() } else { lines });
        let telling = Telling::join(parts.into_iter().map(told), "\n");
        let has_news = !telling.text().is_empty();
        has_news.then(|| Aside {
            telling: Telling::from(wording::PREAMBLE.to_owned()).then(telling).then(pointer),
            lines,
            alerted,
        })
    }

    /// The first that has not been told. The others count as told with it.
    fn new_error(&self, entry: &Entry, call: &Call) -> Option<Part> {
        self.read_errors(entry);
        let (job, shown) = (&entry.job, call.shown(&entry.job));
        let is_new =
            |error: &&LiveError| !shown.has_shown(error.line) && !call.has_told(job, |name| error.is_named(name));
        let new: Vec<LiveError> = entry.errors.lock().open.iter().filter(is_new).cloned().collect();
        let (first, log) = (new.first()?, call.log_of(job).ok()?);
        let brief = output::failure_at(&log, first.line, ERROR_BYTES, |line| shown.has_whole(&log, line));
        let is_left_out = |error: &&LiveError| !brief.spans.iter().any(|&(from, to)| (from..=to).contains(&error.line));
        let header = wording::new_error(job, first, new[1..].iter().filter(is_left_out).count());
        let for_person = format!("{} printed an error: {}", wording::id_and_name(job), first.text);
        let receipt =
            Receipt { incidents: new.iter().map(LiveError::name).collect(), ..Receipt::for_lines(job, brief.spans) };
        Some(Part(header, Telling::new(brief.text, [receipt]), Some(for_person)))
    }
}

fn start(Entry { job, .. }: Entry) -> Part {
    let receipt = Receipt { incidents: vec!["start".into()], ..Receipt::for_lines(&job, []) };
    Part(wording::started_by_person(&job, &JobReport::of_one(&job).urls), Telling::new(String::new(), [receipt]), None)
}
