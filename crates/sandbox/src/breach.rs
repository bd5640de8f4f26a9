//! Notices when a limit has been hit, from the counters of a cgroup or of the keeper's watchdog.

use std::fs::File;
use std::os::unix::fs::FileExt;

pub(crate) const MEMORY_KEY: &str = "oom_kill";
pub(crate) const PROCESSES_KEY: &str = "max";

/// One `key count` line of a file.
pub(crate) struct Counter {
    file: File,
    key: &'static str,
    seen: u64,
}

impl Counter {
    pub(crate) fn new(file: File, key: &'static str) -> Self {
        Self { file, key, seen: 0 }
    }

    pub(crate) fn has_grown(&mut self) -> bool {
        let mut text = [0; 512];
        let length = self.file.read_at(&mut text, 0).unwrap_or(0);
        let count = (String::from_utf8_lossy(&text[..length]).lines())
            .find_map(|line| line.strip_prefix(self.key)?.strip_prefix(' ')?.parse().ok())
            .unwrap_or(self.seen);
        std::mem::replace(&mut self.seen, count) < count
    }
}
