//! `time.Time`.

use jiff::SignedDuration;
use jiff::civil::{self, DateTime};

use super::duration::{Duration, SECOND};
use super::zone::{Rule, Zone};

/// The calendar repeats after 400 years, weekdays included. That carries jiff's years over to Go's far wider range.
const CYCLE_YEARS: i64 = 400;
const CYCLE_SECONDS: i64 = 146_097 * DAY_SECONDS;
pub(super) const DAY_SECONDS: i64 = 86_400;

const EPOCH: DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);

#[derive(Clone, Debug)]
pub(super) struct Time {
    /// Since 1970.
    pub seconds: i64,
    pub nanosecond: u32,
    pub zone: Zone,
}

/// What a calendar and a clock show.
pub(super) struct Reading {
    pub year: i64,
    /// Right in all but its year.
    pub civil: DateTime,
    pub rule: Rule,
}

impl Time {
    /// The first moment of the year 1.
    pub const ZERO: Time = Time { seconds: -62_135_596_800, nanosecond: 0, zone: Zone::Utc };

    pub fn from_nanoseconds(nanoseconds: i128, zone: Zone) -> Time {
        let second = i128::from(SECOND);
        Time { seconds: nanoseconds.div_euclid(second) as i64, nanosecond: nanoseconds.rem_euclid(second) as u32, zone }
    }

    /// The moment at which clocks in `zone` show what a clock in UTC shows at `wall_seconds`.
    pub fn from_wall(wall_seconds: i64, nanosecond: u32, zone: Zone) -> Time {
        let earlier_by = |rule: Rule| wall_seconds.wrapping_sub(rule.offset.into());
        let guess = earlier_by(zone.rule_at(wall_seconds));
        Time { seconds: earlier_by(zone.rule_at(guess)), nanosecond, zone }
    }

    pub fn nanoseconds(&self) -> i128 {
        i128::from(self.seconds) * i128::from(SECOND) + i128::from(self.nanosecond)
    }

    pub fn plus(&self, nanoseconds: i128) -> Time {
        Time::from_nanoseconds(self.nanoseconds() + nanoseconds, self.zone.clone())
    }

    pub fn since(&self, earlier: &Time) -> Duration {
        Duration::saturating(self.nanoseconds() - earlier.nanoseconds())
    }

    pub fn reading(&self) -> Reading {
        let rule = self.zone.rule_at(self.seconds);
        let wall = self.seconds.wrapping_add(rule.offset.into());
        let civil = EPOCH.saturating_add(SignedDuration::from_secs(wall.rem_euclid(CYCLE_SECONDS)));
        Reading { year: i64::from(civil.year()) + wall.div_euclid(CYCLE_SECONDS) * CYCLE_YEARS, civil, rule }
    }

    /// A day that the month doesn't have runs over into the next month.
    pub fn plus_date(&self, years: i64, months: i64, days: i64) -> Time {
        let Reading { year, civil, .. } = self.reading();
        let month_start = month_start(year.wrapping_add(years), i64::from(civil.month()).wrapping_add(months));
        let into_month = civil.duration_since(civil.first_of_month().start_of_day()).as_secs();
        let wall = month_start.wrapping_add(into_month).wrapping_add(days.wrapping_mul(DAY_SECONDS));
        Time::from_wall(wall, self.nanosecond, self.zone.clone())
    }
}

/// The Unix time at which a month begins in UTC. Month 13 is January of the next year.
pub(super) fn month_start(year: i64, month: i64) -> i64 {
    let months = month.wrapping_sub(1);
    let year = year.wrapping_add(months.div_euclid(12));
    let first = civil::date(year.rem_euclid(CYCLE_YEARS) as i16, 1 + months.rem_euclid(12) as i8, 1);
    first.duration_since(EPOCH.date()).as_secs().wrapping_add(year.div_euclid(CYCLE_YEARS).wrapping_mul(CYCLE_SECONDS))
}
