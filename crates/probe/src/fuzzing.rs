//! What `fuzz/` calls. It takes any bytes, and panics only on a fault of ours or of a library's.

use std::io::Cursor;

use crate::Depth;
use crate::inspect::inspect;

/// Returns the report's text.
pub fn file(bytes: &[u8]) -> String {
    let facts = inspect(&mut Cursor::new(bytes), Depth::Deep).facts;
    assert!(facts.size == bytes.len() as u64 && !facts.description.is_empty());
    facts.text()
}
