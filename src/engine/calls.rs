//! Requests under way, so that a later request can cancel or hurry one.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::control::Remote;
use crate::control::wire::{Handoff, Order};

pub struct Call {
    pub id: u64,
    is_run: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    cancelled: bool,
    hurried: Option<Handoff>,
    keeper: Option<Remote>,
}

impl Call {
    pub fn is_cancelled(&self) -> bool {
        self.state.lock().cancelled
    }

    /// From now on this keeper hears what is asked of the call, and what was asked before.
    pub fn relay_to(&self, keeper: Remote) {
        self.update(|state| state.keeper = Some(keeper));
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        match (&state.keeper, state.cancelled, state.hurried) {
            (Some(keeper), true, _) if self.is_run => keeper.send(&Order::Abort),
            (Some(keeper), true, _) => keeper.hang_up(),
            (Some(keeper), false, Some(handoff)) => keeper.send(&Order::HandOff(handoff)),
            _ => {}
        }
    }
}

#[derive(Default)]
pub struct Calls(Mutex<HashMap<u64, Arc<Call>>>);

impl Calls {
    pub fn open(&self, id: u64, is_run: bool) -> Arc<Call> {
        let call = Arc::new(Call { id, is_run, state: Mutex::default() });
        self.0.lock().insert(id, call.clone());
        call
    }

    pub fn close(&self, id: u64) {
        self.0.lock().remove(&id);
    }

    pub fn cancel(&self, id: u64) {
        if let Some(call) = self.0.lock().get(&id) {
            call.update(|state| state.cancelled = true);
        }
    }

    /// Returns how many commands are in the foreground.
    pub fn hurry(&self, handoff: Handoff) -> usize {
        let runs: Vec<Arc<Call>> = self.0.lock().values().filter(|call| call.is_run).cloned().collect();
        runs.iter().for_each(|call| call.update(|state| state.hurried = Some(handoff)));
        runs.len()
    }
}
