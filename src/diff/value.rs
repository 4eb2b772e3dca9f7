//! A value as bytes, such that two values mean the same exactly if their bytes are equal.
//!
//! It is a tag and then a payload. A list is its items, and an object its names and values in the
//! order of the names, each behind its length.

use jiff::Timestamp;

use super::{json, number, time};

pub const NULL: u8 = 0;
pub const FALSE: u8 = 1;
pub const TRUE: u8 = 2;
pub const NUMBER: u8 = 3;
pub const TEXT: u8 = 4;
pub const TIME: u8 = 5;
pub const LIST: u8 = 6;
pub const OBJECT: u8 = 7;

pub const DEEPEST: usize = 64;

/// What text is taken for. It is the same on both sides, so that formats can be mixed.
#[derive(Clone, Copy, Default)]
pub struct Reading {
    /// CSV has no types, so beside it any text that spells a number, a boolean or JSON is one.
    pub is_untyped: bool,
    /// Only Parquet has times, so beside it any text that spells one is one.
    pub finds_times: bool,
    /// In the interval field, so is a date.
    pub finds_dates: bool,
}

impl Reading {
    pub fn nested(self) -> Self {
        Self { is_untyped: false, ..self }
    }

    /// `text` is valid UTF-8.
    #[inline]
    pub fn put_text(self, out: &mut Vec<u8>, text: &[u8]) {
        let is_taken = match text.first() {
            Some(b'0'..=b'9' | b'-') => {
                self.is_untyped && number::put(out, text) || self.put_time(out, text)
            }
            Some(b't' | b'T' | b'f' | b'F' | b'{' | b'[') if self.is_untyped => {
                self.put_typed(out, text)
            }
            _ => false,
        };
        if !is_taken {
            out.push(TEXT);
            out.extend_from_slice(text);
        }
    }

    /// A file that has been saved on Windows has other line ends inside its cells too.
    pub fn put_lines(self, out: &mut Vec<u8>, text: &str) {
        if self.is_untyped && text.contains('\r') {
            self.put_text(out, text.replace("\r\n", "\n").as_bytes());
        } else {
            self.put_text(out, text.as_bytes());
        }
    }

    fn put_time(self, out: &mut Vec<u8>, text: &[u8]) -> bool {
        let is_wanted = self.finds_dates || self.finds_times && text.len() > "2000-01-01".len();
        is_wanted && time::parse(text).map(|nanoseconds| put_time(out, nanoseconds)).is_some()
    }

    fn put_typed(self, out: &mut Vec<u8>, text: &[u8]) -> bool {
        for (word, tag) in [(&b"true"[..], TRUE), (b"false", FALSE)] {
            if text.eq_ignore_ascii_case(word) {
                out.push(tag);
                return true;
            }
        }
        let start = out.len();
        matches!(text[0], b'{' | b'[')
            && json::put_whole(out, text, self.nested())
                .inspect_err(|_| out.truncate(start))
                .is_ok()
    }
}

pub fn put_time(out: &mut Vec<u8>, nanoseconds: i128) {
    out.push(TIME);
    out.extend_from_slice(&nanoseconds.to_be_bytes()[4..]);
}

/// The error is a name that is there twice.
pub fn put_object(out: &mut Vec<u8>, mut members: Vec<(String, Vec<u8>)>) -> Result<(), String> {
    members.sort();
    if let Some(pair) = members.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        return Err(format!("the field `{}` is there twice", pair[0].0));
    }
    out.push(OBJECT);
    for (name, value) in members {
        put_frame(out, name.as_bytes());
        put_frame(out, &value);
    }
    Ok(())
}

#[inline]
pub fn put_length(out: &mut Vec<u8>, mut length: usize) {
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
}

#[inline]
pub fn put_frame(out: &mut Vec<u8>, bytes: &[u8]) {
    put_length(out, bytes.len());
    out.extend_from_slice(bytes);
}

/// Puts its length in front of what `write` adds, and returns where that begins.
#[inline]
pub fn framed<E>(
    out: &mut Vec<u8>,
    write: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
) -> Result<usize, E> {
    out.push(0);
    let start = out.len();
    write(out)?;
    let length = out.len() - start;
    if length < 0x80 {
        out[start - 1] = length as u8;
    } else {
        let mut prefix = Vec::new();
        put_length(&mut prefix, length);
        out.splice(start - 1..start, prefix);
    }
    Ok(out.len() - length)
}

#[inline]
pub fn take_length(bytes: &mut &[u8]) -> usize {
    let (mut length, mut shift) = (0, 0);
    loop {
        let byte = *bytes.split_off_first().expect("a whole length");
        length |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return length;
        }
        shift += 7;
    }
}

#[inline]
pub fn take_frame<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let length = take_length(bytes);
    bytes.split_off(..length).expect("a whole frame")
}

pub fn frames(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || (!bytes.is_empty()).then(|| take_frame(&mut bytes)))
}

#[derive(Clone, Copy, PartialEq)]
pub struct Value<'a>(pub &'a [u8]);

impl<'a> Value<'a> {
    pub fn tag(self) -> u8 {
        self.0[0]
    }

    /// Of a number or a text.
    pub fn text(self) -> &'a str {
        str::from_utf8(&self.0[1..]).expect("checked when it was read")
    }

    pub fn nanoseconds(self) -> i128 {
        let mut bytes = [0; 16];
        bytes[..12].copy_from_slice(&self.0[1..]);
        i128::from_be_bytes(bytes) >> 32
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        frames(if self.tag() == LIST { &self.0[1..] } else { &[] }).map(Self)
    }

    pub fn members(self) -> impl Iterator<Item = (&'a str, Self)> {
        let mut frames = frames(if self.tag() == OBJECT { &self.0[1..] } else { &[] });
        std::iter::from_fn(move || {
            Some((str::from_utf8(frames.next()?).ok()?, Self(frames.next()?)))
        })
    }

    /// `path` is empty, or has a dot before each name. A name can itself hold dots.
    pub fn at(self, path: &str) -> Option<Self> {
        let Some(path) = path.strip_prefix('.') else { return path.is_empty().then_some(self) };
        self.members().find_map(|(name, value)| value.at(path.strip_prefix(name)?))
    }

    /// Calls `visit` with its own path and with each one inside it. A list adds nothing to a path.
    pub fn each_path(self, path: &str, visit: &mut impl FnMut(&str)) {
        visit(path);
        self.items().for_each(|item| item.each_path(path, visit));
        self.members().for_each(|(name, value)| value.each_path(&format!("{path}.{name}"), visit));
    }

    pub fn json(self) -> String {
        match self.tag() {
            NULL => "null".into(),
            FALSE => "false".into(),
            TRUE => "true".into(),
            NUMBER => self.text().into(),
            TEXT => quoted(self.text()),
            TIME => match Timestamp::from_nanosecond(self.nanoseconds()) {
                Ok(at) => quoted(&at.to_string()),
                Err(_) => quoted(&format!("{} ns after 1970", self.nanoseconds())),
            },
            LIST => format!("[{}]", self.items().map(Self::json).collect::<Vec<_>>().join(",")),
            _ => object(self.members()),
        }
    }
}

pub fn object<'a>(members: impl Iterator<Item = (&'a str, Value<'a>)>) -> String {
    let members = members.map(|(name, value)| format!("{}:{}", quoted(name), value.json()));
    format!("{{{}}}", members.collect::<Vec<_>>().join(","))
}

pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
