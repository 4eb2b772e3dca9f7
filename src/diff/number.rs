//! Numbers, kept as exact decimal text with one spelling each.

use bigdecimal::BigDecimal;

use super::value::{NUMBER, Value};

/// Up to this many zeros are written out.
const ZEROS: usize = 40;
/// Arithmetic on more digits, or across a wider range, would take time and memory without bound.
const WIDEST: u64 = 1000;

/// Adds nothing, and returns false, unless `text` is a number as JSON spells it. So `007` is not.
#[inline]
pub fn put(out: &mut Vec<u8>, text: &[u8]) -> bool {
    let sign = usize::from(text.first() == Some(&b'-'));
    let whole = digits(&text[sign..]);
    if whole.is_empty() || whole.len() > 1 && whole[0] == b'0' {
        return false;
    }
    let (fraction, rest) = match &text[sign + whole.len()..] {
        [b'.', rest @ ..] if !digits(rest).is_empty() => rest.split_at(digits(rest).len()),
        rest => (&[][..], rest),
    };
    if !rest.is_empty() || text.len() > ZEROS {
        let exponent = match rest {
            [] => Some(0),
            [b'e' | b'E', rest @ ..] => {
                str::from_utf8(rest).ok().and_then(|it| it.parse::<i32>().ok())
            }
            _ => None,
        };
        let Some(exponent) = exponent else { return false };
        put_scaled(
            out,
            sign == 1,
            &[whole, fraction].concat(),
            i64::from(exponent) - fraction.len() as i64,
        );
        return true;
    }
    let kept = fraction.iter().rposition(|digit| *digit != b'0').map_or(0, |last| last + 2);
    let start = if kept == 0 && whole == b"0" { sign } else { 0 };
    out.push(NUMBER);
    out.extend_from_slice(&text[start..sign + whole.len() + kept]);
    true
}

/// The number is `digits` times ten to the power of `exponent`.
pub fn put_scaled(out: &mut Vec<u8>, is_negative: bool, digits: &[u8], exponent: i64) {
    out.push(NUMBER);
    let is_set = |digit: &u8| *digit != b'0';
    let Some((first, last)) = digits.iter().position(is_set).zip(digits.iter().rposition(is_set))
    else {
        return out.push(b'0');
    };
    let (exponent, digits) = (exponent + (digits.len() - 1 - last) as i64, &digits[first..=last]);
    out.extend(is_negative.then_some(b'-'));
    let places = exponent.unsigned_abs() as usize;
    if places > ZEROS {
        out.extend_from_slice(digits);
        out.extend_from_slice(format!("e{exponent}").as_bytes());
    } else if exponent >= 0 {
        out.extend_from_slice(digits);
        out.resize(out.len() + places, b'0');
    } else {
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(places));
        out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
        out.push(b'.');
        out.resize(out.len() + places - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

#[inline]
fn digits(text: &[u8]) -> &[u8] {
    &text[..text.iter().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len())]
}

pub fn decimal(value: Value) -> Option<BigDecimal> {
    (value.tag() == NUMBER).then(|| parse(value.text()))?
}

pub fn parse(text: &str) -> Option<BigDecimal> {
    let number: BigDecimal = Some(text).filter(|text| text.len() as u64 <= WIDEST)?.parse().ok()?;
    (number.fractional_digit_count().unsigned_abs() <= WIDEST).then_some(number)
}

/// In billionths, which is how a time is counted too. Later places are cut off.
pub fn billionths(text: &str) -> Option<i128> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let places = fraction.bytes().chain([b'0'; 9]).take(9);
    let part = places.map(|digit| i128::from(digit) - 48).fold(0, |sum, digit| sum * 10 + digit);
    let whole = whole.parse::<i128>().ok().filter(|whole| whole.unsigned_abs() < 1 << 90)?;
    Some(whole * 1_000_000_000 + if text.starts_with('-') { -part } else { part })
}

pub fn show(digits: &str, exponent: i64) -> String {
    let mut out = Vec::new();
    put_scaled(
        &mut out,
        digits.starts_with('-'),
        digits.trim_start_matches('-').as_bytes(),
        exponent,
    );
    Value(&out).json()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelt(text: &str) -> Option<String> {
        let mut out = Vec::new();
        put(&mut out, text.as_bytes()).then(|| Value(&out).json())
    }

    #[test]
    fn each_number_has_one_spelling() {
        let long = format!("1{}", "0".repeat(50));
        for (spellings, expected) in [
            (&["1", "1.0", "1.000", "1e0", "10E-1", "0.1e+1"][..], "1"),
            (&["0", "-0", "-0.0", "0e9"], "0"),
            (&["-0.050", "-5e-2"], "-0.05"),
            (&["1200", "1.2e3"], "1200"),
            (&["9007199254740993", "9007199254740993.0"], "9007199254740993"),
            (&[&long, "1e50", "100e48"], "1e50"),
        ] {
            spellings.iter().for_each(|text| assert_eq!(spelt(text).as_deref(), Some(expected)));
        }
        for text in ["", "-", "007", "1.", ".5", "1e", "1e99999999999", "1-2", "0x1f", "+1"] {
            assert_eq!(spelt(text), None, "{text}");
        }
    }
}
