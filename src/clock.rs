//! The time of day. The reconcile path reads it only here, so that a test can run that path on a paused clock.

use jiff::Timestamp;

pub fn now() -> Timestamp {
    Timestamp::now()
}
