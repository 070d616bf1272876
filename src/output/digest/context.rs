//! What the lines around one say of its role.

use std::collections::HashMap;

use super::line::{Role, role_of};
use super::passage::Entry;
use crate::output::signs::{CALL, FRAME, FUNCTION, HEADING, LIBRARY, PACKAGE, PLACE, QUOTE, SUMMARY};

/// How many frames of one stack are kept: of each package, or of all that name none.
const PACKAGE_FRAMES: usize = 2;
const PATH_FRAMES: usize = 4;

/// Follows the lines of one program.
#[derive(Default)]
pub struct Context {
    in_hunk: bool,
    /// Unlike a test's diff of two values, it explains nothing.
    in_git_diff: bool,
    /// The indent of a traceback's last frame, and whether that is a library's.
    frame: Option<(usize, bool)>,
    /// How often the current stack has named each package.
    packages: HashMap<String, usize>,
    /// The role and indent of a warning or a passed test, which owns what is indented below it.
    owner: Option<(Role, usize)>,
    /// The line before was an error by its tag, or went on with one.
    in_tagged_error: bool,
}

impl Context {
    pub fn judge(&mut self, entry: &mut Entry) {
        self.untag(entry);
        let roles = [self.in_diff(entry), self.in_traceback(entry), self.in_stack(entry), self.under_owner(entry)];
        entry.role = roles.into_iter().flatten().next().unwrap_or(entry.role);
    }

    /// A tool that tags each line of a report as an error has not found as many. After the first, a line counts as
    /// indented under it, and by its own words.
    fn untag(&mut self, entry: &mut Entry) {
        let is_tagged = entry.is_tagged() && matches!(entry.role, Role::Cause | Role::Logged);
        let was_tagged = std::mem::replace(&mut self.in_tagged_error, is_tagged);
        if !is_tagged {
            return;
        }
        let is_located = PLACE.find(entry.gist()).is_some_and(|place| !entry.gist()[..place.start].contains(' '));
        if is_located {
            entry.role = Role::Cause;
        } else if was_tagged {
            (entry.role, entry.indent) = (role_of(entry.gist(), entry.gist()), entry.indent + 1);
        }
    }

    fn in_diff(&mut self, entry: &Entry) -> Option<Role> {
        let body = entry.body();
        let is_of_hunk =
            body.starts_with("@@ -") || (body.starts_with([' ', '+', '-', '\\']) && !body.starts_with("--- FAIL"));
        self.in_hunk = body.starts_with("@@ -") || (self.in_hunk && is_of_hunk);
        self.in_git_diff =
            body.starts_with("diff --git") || (self.in_git_diff && (is_of_hunk || body.starts_with("index ")));
        self.in_hunk.then_some(if self.in_git_diff { Role::Detail } else { Role::Noise })
    }

    /// Python quotes the source under each frame, and names the exception last, whatever it is called.
    fn in_traceback(&mut self, entry: &Entry) -> Option<Role> {
        let is_frame = entry.is(&FRAME);
        if is_frame {
            self.frame = Some((entry.indent, entry.is(&LIBRARY)));
        }
        let (indent, is_library) = self.frame?;
        if is_frame || entry.indent > indent {
            return Some(if is_library { Role::Detail } else { Role::Noise });
        }
        self.frame = None;
        (entry.indent < indent && matches!(entry.role, Role::Plain | Role::Hint | Role::Wrapper)).then_some(Role::Cause)
    }

    /// No list knows every library, so each package keeps its first frames, and the project's are among them.
    fn in_stack(&mut self, entry: &Entry) -> Option<Role> {
        if !entry.is(&CALL) {
            self.packages.clear();
            let is_frame = (entry.is_place || entry.indent > 0) && matches!(entry.role, Role::Plain | Role::Noise);
            return (is_frame && entry.is(&LIBRARY)).then_some(Role::Detail);
        }
        if entry.is(&LIBRARY) {
            return Some(Role::Detail);
        }
        let package = PACKAGE.groups(entry.body()).next().map(|(package, _)| package);
        let seen = self.packages.entry(package.unwrap_or_default().to_owned()).or_default();
        *seen += 1;
        Some(if *seen > package.map_or(PATH_FRAMES, |_| PACKAGE_FRAMES) { Role::Detail } else { Role::Plain })
    }

    fn under_owner(&mut self, entry: &Entry) -> Option<Role> {
        let is_under = |&(_, indent): &(Role, usize)| entry.indent > indent || entry.is(&QUOTE);
        self.owner = match entry.role {
            Role::Warning | Role::Passing if entry.opens.is_none() => Some((entry.role, entry.indent)),
            Role::Title | Role::Cause | Role::Passing => None,
            Role::Plain if entry.is(&SUMMARY) && !entry.is(&QUOTE) => None,
            _ => self.owner.filter(is_under),
        };
        // A tool may indent its steps, so a warning owns none.
        let owns = |&(owner, _): &(Role, usize)| {
            matches!((owner, entry.role), (_, Role::Plain | Role::Noise | Role::Hint) | (Role::Passing, Role::Step))
        };
        self.owner.filter(owns).map(|_| Role::Detail)
    }
}

/// What the next line of a program says of the one above it.
#[derive(Clone, Copy, Default, PartialEq)]
enum Below {
    /// A test or a suite, with its indent.
    Test(usize),
    Frame,
    LibraryFrame,
    /// A place and little else, with its indent.
    Place(usize),
    Warning,
    #[default]
    Other,
}

/// Judges each line by the one below it.
pub fn look_back(entries: &mut [Entry]) {
    let mut next: HashMap<String, Below> = HashMap::new();
    for entry in entries.iter_mut().rev() {
        let below = next.entry(entry.source.clone()).or_default();
        let (body, is_plain, is_call) = (entry.body(), entry.role == Role::Plain, entry.is(&CALL));
        let is_name = (is_plain || matches!(entry.role, Role::Cause | Role::Hint))
            && !body.contains(": ")
            && (entry.indent > 0 || body.split(' ').count() <= 3);
        (entry.role, *below) = match *below {
            // A suite's name is no failure, whatever words it holds.
            Below::Test(indent) if indent > entry.indent && is_name => (Role::Heading, Below::Test(entry.indent)),
            // A compiler says where it was, and Go names a frame's function above its file.
            Below::Warning if is_plain && (body.ends_with([':', ',']) || entry.is(&HEADING)) => {
                (Role::Detail, Below::Warning)
            }
            Below::LibraryFrame | Below::Frame if entry.is(&FUNCTION) => {
                (if *below == Below::Frame { Role::Plain } else { Role::Detail }, Below::Other)
            }
            // The line above a stack suggests a fault, whatever words it lacks.
            Below::Frame | Below::LibraryFrame if is_plain && !(is_call || entry.is_value) => {
                (Role::Hint, Below::Other)
            }
            // So does a message above its place.
            Below::Place(indent) if is_plain && indent > entry.indent && body.contains(": ") => {
                (Role::Hint, Below::Other)
            }
            _ => match entry.role {
                Role::Passing | Role::Title => (entry.role, Below::Test(entry.indent)),
                Role::Warning => (entry.role, Below::Warning),
                Role::Detail if is_call => (entry.role, Below::LibraryFrame),
                role if is_call => (role, Below::Frame),
                Role::Plain if entry.is_place && body.split_whitespace().count() <= 2 => {
                    (Role::Plain, Below::Place(entry.indent))
                }
                role => (role, Below::Other),
            },
        };
    }
}
