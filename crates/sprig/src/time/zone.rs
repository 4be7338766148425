//! `time.Location`.

use std::sync::LazyLock;

use go_template::Str;
use jiff::Timestamp;
use jiff::tz::TimeZone;

/// Where Go looks too. Reading the file spares the scan of the whole database that `TimeZone::system` makes.
static LOCAL: LazyLock<TimeZone> = LazyLock::new(|| match std::env::var_os("TZ") {
    Some(_) => TimeZone::try_system().unwrap_or(TimeZone::UTC),
    None => std::fs::read("/etc/localtime")
        .ok()
        .and_then(|data| TimeZone::tzif("Local", &data).ok())
        .unwrap_or(TimeZone::UTC),
});

#[derive(Clone, Debug)]
pub(super) enum Zone {
    Utc,
    Local,
    Named(TimeZone),
    Fixed { name: Str, offset: i32 },
}

/// The state of a zone at one moment.
pub(super) struct Rule {
    pub abbreviation: Str,
    /// Seconds east of Greenwich.
    pub offset: i32,
    pub is_daylight_saving: bool,
}

impl Zone {
    /// An unknown name means UTC, as it does to Sprig.
    pub fn load(name: &[u8]) -> Zone {
        match str::from_utf8(name) {
            Ok("Local") => Zone::Local,
            Ok("" | "UTC") | Err(_) => Zone::Utc,
            // Go opens a file, so it minds the case of letters where jiff doesn't.
            Ok(name) => {
                TimeZone::get(name).ok().filter(|zone| zone.iana_name() == Some(name)).map_or(Zone::Utc, Zone::Named)
            }
        }
    }

    pub fn name(&self) -> Str {
        match self {
            Zone::Utc => "UTC".into(),
            Zone::Local => "Local".into(),
            Zone::Named(zone) => zone.iana_name().unwrap_or_default().into(),
            Zone::Fixed { name, .. } => name.clone(),
        }
    }

    pub fn rule_at(&self, unix_seconds: i64) -> Rule {
        let fixed = |offset| Rule { abbreviation: self.name(), offset, is_daylight_saving: false };
        let zone = match self {
            Zone::Utc => return fixed(0),
            Zone::Fixed { offset, .. } => return fixed(*offset),
            Zone::Local => &*LOCAL,
            Zone::Named(zone) => zone,
        };
        let nearest = if unix_seconds < 0 { Timestamp::MIN } else { Timestamp::MAX };
        let info = zone.to_offset_info(Timestamp::from_second(unix_seconds).unwrap_or(nearest));
        Rule {
            abbreviation: info.abbreviation().into(),
            offset: info.offset().seconds(),
            is_daylight_saving: info.dst().is_dst(),
        }
    }
}
