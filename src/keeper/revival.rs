//! Whether a service that has exited is started again, and how soon.

use std::time::Duration;

use crate::job::Cause;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// After so many restarts in a row, it is a loop.
const MAX_IN_A_ROW: u32 = 5;
/// A run of this length ends a row of crashes.
const HEALTHY: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Revival {
    in_a_row: u32,
}

impl Revival {
    /// `None` if it stays down. One that was asked to end has not crashed, whoever asked.
    pub fn pause_after(&mut self, cause: Cause, ran_for: Duration) -> Option<Duration> {
        let was_asked =
            matches!(cause.seen_through_shell(), Cause::Signal(libc::SIGTERM | libc::SIGINT | libc::SIGHUP));
        self.in_a_row = if ran_for >= HEALTHY { 1 } else { self.in_a_row + 1 };
        (cause != Cause::Exit(0) && !was_asked && self.in_a_row <= MAX_IN_A_ROW)
            .then(|| FIRST_PAUSE * 2u32.pow(self.in_a_row - 1))
    }
}

#[test]
fn the_pause_grows_until_it_is_a_loop_and_a_stop_is_no_crash() {
    let mut revival = Revival::default();
    let mut pause =
        |seconds| revival.pause_after(Cause::Exit(1), Duration::from_secs(seconds)).map(|it| it.as_millis());
    assert_eq!(
        [1, 1, 60, 1, 1, 1, 1, 1].map(&mut pause),
        [500, 1000, 500, 1000, 2000, 4000, 8000, 0].map(|ms| Some(ms).filter(|&ms| ms > 0))
    );
    let is_crash = |cause| Revival::default().pause_after(cause, Duration::ZERO).is_some();
    let causes =
        [Cause::Exit(0), Cause::Exit(143), Cause::Signal(libc::SIGINT), Cause::Signal(libc::SIGKILL), Cause::Exit(139)];
    assert_eq!(causes.map(is_crash), [false, false, false, true, true]);
}
