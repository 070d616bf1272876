//! Where a pid means something: one run of one kernel, and one pid namespace in it.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::os;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    /// A hash of what outlasts a restart.
    host: String,
    boot: String,
    pid_namespace: u64,
}

impl Machine {
    pub fn this() -> &'static Self {
        static THIS: LazyLock<Machine> = LazyLock::new(|| Machine {
            host: Sha256::digest(os::host())[..8].iter().map(|byte| format!("{byte:02x}")).collect(),
            boot: os::boot_id(),
            pid_namespace: os::pid_namespace(),
        });
        &THIS
    }

    /// Whether a process of `other` that can't be found here is gone for certain.
    pub fn can_judge(&self, other: &Self) -> bool {
        self.pid_namespace == other.pid_namespace && (self.shares_clock_with(other) || self.host == other.host)
    }

    /// Whether their `uptime_ms` agree.
    pub fn shares_clock_with(&self, other: &Self) -> bool {
        self.boot == other.boot
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restart_or_a_new_name_is_the_same_machine_but_a_container_or_another_host_is_not() {
        let machine =
            |host: &str, boot: &str, pid_namespace| Machine { host: host.into(), boot: boot.into(), pid_namespace };
        let others = [machine("a", "2", 1), machine("b", "1", 1), machine("a", "1", 2), machine("b", "2", 1)];
        assert_eq!(others.map(|other| machine("a", "1", 1).can_judge(&other)), [true, true, false, false]);
    }
}
