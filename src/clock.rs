//! The time of day. The reconcile path reads it only here, so that a test can run that path on a paused clock.

use jiff::Timestamp;

pub fn now() -> Timestamp {
    #[cfg(test)]
    if let Some(now) = crate::simulation::seams::now() {
        return now;
    }
    Timestamp::now()
}
