//! Divides time into periods by the clock of a time zone.
//!
//! A *local* time is what the zone's clock shows, in milliseconds since the start of 1970 on that clock. A [`Grid`]
//! holds the local times at which periods start. A *boundary* is an instant at which a period starts:
//!
//! - Each instant at which the clock shows a time of the grid is a boundary.
//! - If the clock is put forward over times of the grid, the instant of that change is one boundary for all of them.
//! - If the clock is put back, the repeated times are boundaries again only if a period is shorter than a day and
//!   fits into the repeated span. So a repeated hour gives two periods of `1h`, but makes one of `2h` or `1d` longer.
//!
//! The arithmetic is in `i128`, so that no time or period can overflow it.

use jiff::SignedDuration;
use jiff::civil::{self, Date};

use super::period::DAY_MILLIS;
use super::zone::OffsetSpan;
use super::{Period, Time, TimeZone};
use crate::core::millis;

const DAY: i128 = DAY_MILLIS as i128;
const EPOCH: Date = civil::date(1970, 1, 1);
/// The Gregorian calendar repeats after 400 years, which extends jiff's range of dates to any time.
const CYCLE_MONTHS: i128 = 400 * 12;
const CYCLE_DAYS: i128 = 146_097;

/// A division of all time into consecutive periods, none of which is empty.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Calendar {
    grid: Grid,
    zone: TimeZone,
}

impl Calendar {
    /// Makes the calendar of a period in a zone. A period of zero counts as the shortest one of its unit.
    pub(crate) fn new(period: Period, zone: TimeZone) -> Self {
        let grid = match period {
            Period::Elapsed(duration) => Grid::Even { length: millis(duration).max(1).into(), origin: 0 },
            Period::Days(days) => Grid::Even { length: i128::from(days.max(1)) * DAY, origin: 0 },
            // The year 1970 began on a Thursday.
            Period::Weeks(weeks) => Grid::Even { length: i128::from(weeks.max(1)) * 7 * DAY, origin: -3 * DAY },
            Period::Months(months) => Grid::Months(months.max(1).into()),
        };
        Self { grid, zone }
    }

    /// Returns the start of the period that holds the time.
    pub(crate) fn floor(&self, time: Time) -> Time {
        saturated(self.last_boundary_until(time.0.into()))
    }

    /// Returns the first boundary after the time, which is the end of the period that holds the time.
    pub(crate) fn next(&self, time: Time) -> Time {
        saturated(self.first_boundary_from(i128::from(time.0) + 1))
    }

    /// Returns the last boundary before the time. For a boundary, that is the start of the period that ends there.
    pub(crate) fn previous(&self, time: Time) -> Time {
        self.floor(Time(time.0.saturating_sub(1)))
    }

    /// Returns the last boundary that is not after the instant.
    fn last_boundary_until(&self, mut instant: i128) -> i128 {
        loop {
            let span = self.zone.span_at(instant);
            let candidate = self.grid.floor(instant + span.offset) - span.offset;
            let Some(start) = span.start else { return candidate };
            if candidate >= start + self.ignored_repeat(&span) {
                return candidate;
            }
            if self.skips_grid_time(start, &span) {
                return start;
            }
            instant = start - 1;
        }
    }

    /// Returns the first boundary that is not before the instant.
    fn first_boundary_from(&self, mut instant: i128) -> i128 {
        loop {
            let span = self.zone.span_at(instant);
            if let Some(start) = span.start {
                if instant == start && self.skips_grid_time(start, &span) {
                    return start;
                }
                instant = instant.max(start + self.ignored_repeat(&span));
            }
            let candidate = self.grid.ceil(instant + span.offset) - span.offset;
            match span.end {
                Some(end) if candidate >= end => instant = end,
                _ => return candidate,
            }
        }
    }

    /// Returns whether the clock was put forward over a time of the grid at the start of the span.
    fn skips_grid_time(&self, start: i128, span: &OffsetSpan) -> bool {
        let local = start + span.offset;
        span.shift > 0 && self.grid.ceil(local - span.shift) < local
    }

    /// Returns for how long after the start of the span the clock repeats times that are not boundaries again.
    fn ignored_repeat(&self, span: &OffsetSpan) -> i128 {
        let repeated = (-span.shift).max(0);
        match self.grid {
            Grid::Even { length, .. } if length <= repeated && length < DAY => 0,
            _ => repeated,
        }
    }
}

/// Converts milliseconds to a time. A boundary of a time that [`Time::from_millis`] made always fits.
fn saturated(millis: i128) -> Time {
    Time(millis.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
}

/// The local times at which periods start.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Grid {
    /// The origin plus any multiple of the length.
    Even { length: i128, origin: i128 },
    /// The starts of the months that are a multiple of this many months from January 1970.
    Months(i128),
}

impl Grid {
    /// Returns the last time of the grid that is not after the local time.
    fn floor(self, local: i128) -> i128 {
        self.start_of(self.index_of(local))
    }

    /// Returns the first time of the grid that is not before the local time.
    fn ceil(self, local: i128) -> i128 {
        self.start_of(self.index_of(local - 1) + 1)
    }

    /// Returns the number of the period that holds the local time. Period 0 holds the start of 1970.
    fn index_of(self, local: i128) -> i128 {
        match self {
            Self::Even { length, origin } => (local - origin).div_euclid(length),
            Self::Months(months) => month_of_day(local.div_euclid(DAY)).div_euclid(months),
        }
    }

    /// Returns the local time at which the period with this number starts.
    fn start_of(self, index: i128) -> i128 {
        match self {
            Self::Even { length, origin } => origin + index * length,
            Self::Months(months) => first_day_of_month(index * months) * DAY,
        }
    }
}

/// Returns the month that holds a day. Both are counted from the start of 1970.
fn month_of_day(day: i128) -> i128 {
    let date = EPOCH.saturating_add(SignedDuration::from_hours(day.rem_euclid(CYCLE_DAYS) as i64 * 24));
    day.div_euclid(CYCLE_DAYS) * CYCLE_MONTHS + i128::from(date.year() - 1970) * 12 + i128::from(date.month() - 1)
}

/// Returns the first day of a month. Both are counted from the start of 1970.
fn first_day_of_month(month: i128) -> i128 {
    let in_cycle = month.rem_euclid(CYCLE_MONTHS) as i16;
    let date = civil::date(1970 + in_cycle / 12, (in_cycle % 12 + 1) as i8, 1);
    month.div_euclid(CYCLE_MONTHS) * CYCLE_DAYS + i128::from(date.duration_since(EPOCH).as_hours() / 24)
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    const ZONES: [&str; 14] = [
        "UTC",
        "Europe/Berlin",
        "Europe/Dublin",
        "Asia/Kolkata",
        "Asia/Kathmandu",
        "America/Sao_Paulo",
        "America/Havana",
        "America/St_Johns",
        "America/Juneau",
        "Australia/Lord_Howe",
        "Pacific/Apia",
        "Pacific/Chatham",
        "Africa/Casablanca",
        "Antarctica/Troll",
    ];
    const PERIODS: [&str; 14] =
        ["1ms", "7m", "30m", "1h", "2h", "6h", "7h", "36h", "1d", "3d", "1w", "1mo", "5mo", "12mo"];

    fn calendar(period: &str, zone: &str) -> Calendar {
        Calendar::new(period.parse().unwrap(), zone.parse().unwrap())
    }

    /// Checks the start of the period that holds a time, and the hours of that period and the following ones.
    #[track_caller]
    fn assert_periods(period: &str, zone: &str, time: &str, start: &str, hours: &[f64]) {
        let calendar = calendar(period, zone);
        let mut boundary = calendar.floor(time.parse().unwrap());
        assert_eq!(boundary, start.parse().unwrap());
        for &hours in hours {
            let next = calendar.next(boundary);
            assert_eq!((next - boundary).as_secs_f64() / 3600.0, hours, "from {boundary}");
            boundary = next;
        }
    }

    #[test]
    fn days_follow_the_local_clock() {
        assert_periods("1d", "Europe/Berlin", "2024-03-31T12:00Z", "2024-03-31T00:00+01", &[23.0, 24.0]);
        assert_periods("1d", "Europe/Berlin", "2024-10-27T12:00Z", "2024-10-27T00:00+02", &[25.0, 24.0]);
        // São Paulo skipped a midnight, Havana repeated one, and Samoa skipped 30 December.
        assert_periods("1d", "America/Sao_Paulo", "2018-11-04T12:00Z", "2018-11-04T01:00-02", &[23.0, 24.0]);
        assert_periods("1d", "America/Havana", "2024-11-03T12:00Z", "2024-11-03T00:00-04", &[25.0, 24.0]);
        assert_periods("1d", "Pacific/Apia", "2011-12-29T12:00-10", "2011-12-29T00:00-10", &[24.0, 24.0]);
    }

    #[test]
    fn hours_follow_the_local_clock() {
        assert_periods("1h", "Asia/Kolkata", "2024-05-01T12:00Z", "2024-05-01T17:00+05:30", &[1.0]);
        assert_periods("1h", "Europe/Berlin", "2024-10-27T02:30+02", "2024-10-27T02:00+02", &[1.0, 1.0, 1.0]);
        assert_periods("2h", "Europe/Berlin", "2024-10-27T02:30+01", "2024-10-27T02:00+02", &[3.0, 2.0]);
        assert_periods("6h", "Europe/Berlin", "2024-03-31T05:00+02", "2024-03-31T00:00+01", &[5.0, 6.0]);
        assert_periods("1h", "Australia/Lord_Howe", "2024-04-07T01:10+11", "2024-04-07T01:00+11", &[1.5, 1.0]);
    }

    #[test]
    fn weeks_start_on_monday_and_months_are_counted_from_january() {
        assert_periods("1w", "UTC", "2024-05-05T23:59Z", "2024-04-29", &[168.0]);
        assert_periods("7d", "UTC", "2024-05-05T23:59Z", "2024-05-02", &[168.0]);
        assert_periods("1mo", "UTC", "2024-02-10", "2024-02-01", &[29.0 * 24.0, 31.0 * 24.0]);
        assert_periods("3mo", "Europe/Berlin", "1969-12-31", "1969-10-01T00:00+01", &[92.0 * 24.0, 90.0 * 24.0]);
    }

    /// Returns times around each change of the zone's clock until 2045, at the ends of jiff's range, and far beyond.
    fn awkward_times(zone: &str) -> Vec<Time> {
        let zone = jiff::tz::TimeZone::get(zone).unwrap();
        let early = zone.following(Timestamp::MIN).take_while(|change| change.timestamp().as_second() < 2_400_000_000);
        let changes = early.chain(zone.preceding(Timestamp::MAX).take(2));
        let mut centres: Vec<i64> = changes.map(|change| change.timestamp().as_millisecond()).collect();
        centres.extend([0, Timestamp::MIN.as_millisecond(), Timestamp::MAX.as_millisecond(), -1 << 60, 1 << 60]);
        let mut times = Vec::new();
        for (index, centre) in (1..).zip(centres) {
            let scattered = index * 2_654_435_761 % 14_400_000 - 7_200_000;
            times.extend([-1, 0, scattered].map(|distance| Time(centre + distance)));
        }
        times
    }

    #[test]
    fn the_periods_divide_all_time_without_gaps_or_overlaps() {
        for zone in ZONES {
            let times = awkward_times(zone);
            for period in PERIODS {
                let calendar = calendar(period, zone);
                for &time in &times {
                    let (start, end) = (calendar.floor(time), calendar.next(time));
                    assert!(start <= time && time < end, "{period} in {zone} at {time}");
                    let found =
                        (calendar.floor(start), calendar.next(start), calendar.previous(end), calendar.floor(end));
                    assert_eq!(found, (start, end, start, end), "{period} in {zone} at {time}");
                }
            }
        }
    }

    #[test]
    fn each_boundary_is_also_one_of_the_shorter_periods_that_divide_it() {
        for zone in ZONES {
            let calendars = ["12mo", "1mo", "1d", "6h", "2h", "1h", "30m"].map(|period| calendar(period, zone));
            for time in awkward_times(zone) {
                for pair in calendars.windows(2) {
                    let start = pair[0].floor(time);
                    assert_eq!(pair[1].floor(start), start, "{pair:?} at {time}");
                }
            }
        }
    }

    #[test]
    fn a_day_starts_when_jiff_says() {
        // The zones that are left out put their clocks back over midnight, so a date's instants are not consecutive.
        for zone in ZONES.into_iter().filter(|zone| !["America/St_Johns", "America/Juneau"].contains(zone)) {
            let calendar = calendar("1d", zone);
            for time in awkward_times(zone).into_iter().filter(|time| time.0.abs() < 1 << 42) {
                let zoned = Timestamp::from_millisecond(time.0).unwrap().in_tz(zone).unwrap();
                let start = zoned.start_of_day().unwrap().timestamp().as_millisecond();
                assert_eq!(calendar.floor(time), Time(start), "{zoned}");
            }
        }
    }
}
