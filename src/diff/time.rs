//! Parses times in the common formats that have only one possible meaning.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

/// Returns the nanoseconds since 1970. The text must start with the year. A time with no offset is
/// in UTC.
pub fn parse(text: &[u8]) -> Option<i128> {
    let [b'0'..=b'9', _, _, _, separator @ (b'-' | b'/' | b'.'), ..] = text else { return None };
    let mut text = str::from_utf8(text).ok()?.trim_end_matches(" UTC");
    let dashed;
    if *separator != b'-' {
        dashed = text.replacen(char::from(*separator), "-", 2);
        text = &dashed;
    }
    let has_offset =
        text.len() > 16 && text.as_bytes()[16..].iter().any(|byte| b"Zz+-".contains(byte));
    let at = match has_offset {
        true => {
            text.parse().or_else(|_| text.replace(" +", "+").replace(" -", "-").parse()).ok()?
        }
        false => Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok()?,
    };
    Some(Timestamp::as_nanosecond(at))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_unambiguous_formats_are_parsed_as_times() {
        for text in [
            "2026-03-02",
            "2026-03-02 00:00",
            "2026-03-02T00:00:00.000Z",
            "2026/03/02 00:00:00 UTC",
            "2026-03-02 01:00:00 +0100",
            "2026-03-01T19:00-05:00",
        ] {
            assert_eq!(parse(text.as_bytes()), Some(1_772_409_600_000_000_000), "{text}");
        }
        for text in ["02/03/2026", "2026-13-01", "2026.5", "1772409600"] {
            assert_eq!(parse(text.as_bytes()), None, "{text}");
        }
    }
}
