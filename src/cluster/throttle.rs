//! A limit on the rate of requests.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use crate::sync::lock;

/// Lets requests through in the order that they came, with a burst of one second's worth.
pub struct Throttle {
    interval: Duration,
    /// The earliest time for the next request.
    next: Mutex<Instant>,
}

impl Throttle {
    const BURST: Duration = Duration::from_secs(1);

    /// `None` where `per_second` sets no limit.
    pub fn new(per_second: f64) -> Option<Self> {
        let interval = Duration::try_from_secs_f64(1.0 / per_second).ok()?;
        Some(Self { interval: interval.min(Duration::from_secs(3600)), next: Mutex::new(Instant::now()) })
    }

    pub async fn acquire(&self) {
        let send_at = {
            let now = Instant::now();
            let mut next = lock(&self.next);
            let send_at = (*next).max(now.checked_sub(Self::BURST).unwrap_or(now));
            *next = send_at + self.interval;
            send_at
        };
        if send_at > Instant::now() {
            tokio::time::sleep_until(send_at).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_long_pause_earns_only_one_burst() {
        let throttle = Throttle::new(10.0).unwrap();
        tokio::time::advance(Duration::from_secs(60)).await;
        let began = Instant::now();
        for _ in 0..31 {
            throttle.acquire().await;
        }
        assert_eq!(began.elapsed(), Duration::from_secs(2));
        assert!(Throttle::new(0.0).is_none());
        assert!(Throttle::new(-1.0).is_none());
    }
}
