//! A limit on the rate of requests.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use crate::sync::lock;

/// Lets requests through in the order that they came, with a burst of one second's worth.
pub struct Throttle {
    gap: Duration,
    next: Mutex<Instant>,
}

impl Throttle {
    const BURST: Duration = Duration::from_secs(1);

    /// `None` where `per_second` sets no limit.
    pub fn new(per_second: f64) -> Option<Self> {
        let gap = Duration::try_from_secs_f64(1.0 / per_second).ok()?;
        Some(Self { gap: gap.min(Duration::from_secs(3600)), next: Mutex::new(Instant::now()) })
    }

    pub async fn admit(&self) {
        let turn = {
            let (mut next, now) = (lock(&self.next), Instant::now());
            let turn = (*next).max(now.checked_sub(Self::BURST).unwrap_or(now));
            *next = turn + self.gap;
            turn
        };
        if turn > Instant::now() {
            tokio::time::sleep_until(turn).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_long_rest_earns_only_one_burst() {
        let throttle = Throttle::new(10.0).unwrap();
        tokio::time::advance(Duration::from_secs(60)).await;
        let began = Instant::now();
        for _ in 0..31 {
            throttle.admit().await;
        }
        assert_eq!(began.elapsed(), Duration::from_secs(2));
        assert!(Throttle::new(0.0).is_none() && Throttle::new(-1.0).is_none());
    }
}
