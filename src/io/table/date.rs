//! A column of dates and times as days.

use ad_core::ndarray::Array1;
use jiff::SignedDuration;
use jiff::civil::{Date, Time, date};
use jiff::fmt::strtime;
use serde::{Deserialize, Serialize};

use super::cell::{self, is_digits, is_month};
use super::{Column, Meaning};
use crate::io::{Error, Result, quoted};

const REMEDY: &str = "write it like 2024-01-31 or 2024-01-31 14:30";

/// How a column writes its moments.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::io) enum Calendar {
    /// Dates that can be read only one way.
    Plain,
    /// `01/02/2024` is in February.
    DayFirst,
    /// `01/02/2024` is in January.
    MonthFirst,
    /// Times with no date.
    TimeOfDay,
}

impl Calendar {
    /// What the numbers count, for a note.
    pub(in crate::io) fn description(self) -> &'static str {
        match self {
            Self::Plain => "dates, which become days since 1970",
            Self::DayFirst => "dates with the day first, which become days since 1970",
            Self::MonthFirst => "dates with the month first, which become days since 1970",
            Self::TimeOfDay => "times of day, which become fractions of a day",
        }
    }

    fn read(self, cell: &str) -> Option<Moment> {
        // The hour stands before the first colon.
        let hour = |colon| cell[..colon].trim_end_matches(|c: char| c.is_ascii_digit()).len();
        let (day, clock) = cell.split_at(cell.find(':').map_or(cell.len(), hour));
        let days = match self {
            Self::TimeOfDay => day.is_empty().then_some(SignedDuration::ZERO)?,
            _ => self.date(day.trim_end_matches('T'))?.duration_since(date(1970, 1, 1)),
        };
        let (time, offset) =
            if clock.is_empty() { (Time::midnight(), None) } else { time_and_offset(clock)? };
        let elapsed = days + time.duration_since(Time::midnight()) - offset.unwrap_or_default();
        (!cell.is_empty()).then(|| Moment { days: elapsed.as_secs_f64() / 86_400.0, zoned: offset.is_some() })
    }

    /// A year needs its four digits, since `58` may be of either century.
    fn date(self, text: &str) -> Option<Date> {
        let words = text.split(['-', '/', '.', ',', ' ']).filter(|word| !word.is_empty());
        let mut words: Vec<&str> =
            words.map(|word| word.get(..3).filter(|_| is_month(word)).unwrap_or(word)).collect();
        let shape = |word: &&str| match word.len() {
            _ if !is_digits(word) => 'b',
            1 | 2 => 'n',
            4 => 'Y',
            8 => 'c',
            _ => '?',
        };
        let format = match (&*words.iter().map(shape).collect::<String>(), self) {
            ("Ynn" | "Yn", _) => "%Y %m %d",
            ("Ybn" | "Yb", _) => "%Y %b %d",
            ("c", _) => "%Y%m%d",
            ("nbY", _) => "%d %b %Y",
            ("bnY", _) => "%b %d %Y",
            ("bY", _) => "%b %Y %d",
            ("nY", _) => "%m %Y %d",
            ("nnY", Self::DayFirst) => "%d %m %Y",
            // Those who put the month first do not write points.
            ("nnY", Self::MonthFirst) if !text.contains('.') => "%m %d %Y",
            _ => return None,
        };
        // A month stands for its first day.
        words.extend((words.len() == 2).then_some("1"));
        Date::strptime(format, words.join(" ")).ok()
    }
}

#[derive(Clone, Copy, PartialEq)]
struct Moment {
    days: f64,
    /// Whether it names its offset from UTC.
    zoned: bool,
}

fn time_and_offset(clock: &str) -> Option<(Time, Option<SignedDuration>)> {
    let (time, zone) = clock.split_at(clock.find(['+', '-', 'Z', 'U', 'G']).unwrap_or(clock.len()));
    let formats = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"];
    let time = formats.into_iter().find_map(|format| Time::strptime(format, time.trim_end()).ok())?;
    let offset = match zone {
        "" => None,
        "Z" | "UTC" | "GMT" => Some(SignedDuration::ZERO),
        _ => {
            let offset =
                ["%:::z", "%z"].into_iter().find_map(|format| strtime::parse(format, zone).ok()?.offset())?;
            Some(SignedDuration::from_secs(offset.seconds().into()))
        }
    };
    Some((time, offset))
}

impl Column<'_> {
    /// Whether the column sets out as dates or times. Whole numbers such as 20240131 must all be dates.
    pub(in crate::io) fn has_dates(self) -> bool {
        let is_compact = self.table.rows() > 2 && self.cells().all(cell::is_compact_date);
        let is_written = || !self.has_numbers() && self.cells().next().is_some_and(cell::is_date);
        self.meaning().is_none() && (is_compact || is_written())
    }

    /// Each row in days, and the calendar that reads them all. Where two do, `usual` decides if it is one of them.
    pub(in crate::io) fn days(self, usual: Option<Calendar>) -> Result<(Array1<f64>, Calendar)> {
        use Calendar::{DayFirst, MonthFirst, Plain, TimeOfDay};
        let candidates: &[Calendar] = match usual {
            None => &[TimeOfDay, Plain, DayFirst, MonthFirst],
            Some(TimeOfDay) => &[TimeOfDay],
            Some(Plain) => &[Plain, DayFirst, MonthFirst],
            Some(DayFirst) => &[DayFirst, MonthFirst],
            Some(MonthFirst) => &[MonthFirst, DayFirst],
        };
        let read =
            |calendar: Calendar| self.cells().map_while(|cell| calendar.read(cell)).collect::<Vec<_>>();
        let mut furthest = 0;
        for &calendar in candidates {
            let moments = read(calendar);
            furthest = furthest.max(moments.len());
            if moments.len() < self.table.rows() {
                continue;
            }
            if calendar == DayFirst && usual != Some(DayFirst) {
                let swapped = read(MonthFirst);
                let differs = moments.iter().zip(&swapped).position(|(a, b)| a != b);
                if let Some(row) = differs.filter(|_| swapped.len() == moments.len()) {
                    return Err(self.not_a_date(row, "may have the day or the month first"));
                }
            }
            if let Some(row) = moments.iter().position(|moment| moment.zoned != moments[0].zoned) {
                let problem = "some rows name their time zone, and others do not";
                return Err(self.error(row, problem, "give it in all or in none"));
            }
            return Ok((moments.iter().map(|moment| moment.days).collect(), calendar));
        }
        Err(match usual {
            _ if cell::is_missing(self.cell(furthest)) => self.not_a_number(furthest),
            Some(TimeOfDay) => self.error(furthest, "this is not a time of day", "write it like 14:30"),
            _ => {
                self.not_a_date(furthest, "is not a valid date with a full year, in the order of the others")
            }
        })
    }

    fn not_a_date(self, row: usize, problem: &str) -> Error {
        let problem = format!("{} {problem}", quoted(self.cell(row)));
        self.error(row, &problem, &format!("{REMEDY}{}", self.offer(Meaning::Categories)))
    }
}
