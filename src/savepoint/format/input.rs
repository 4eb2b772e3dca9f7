//! Reads bytes in memory in the way that Java's `DataInput` does.

use std::borrow::Cow;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Malformed {
    #[error("it is cut short")]
    Truncated,
    #[error("it is corrupt: {0}")]
    Corrupt(String),
    #[error("it is not a savepoint's `_metadata`")]
    OtherFormat,
    #[error("it has format version {0}, which is newer than this flinkup")]
    Newer(i32),
    #[error("it has format version {0}, which is older than any that flinkup reads")]
    Older(i32),
}

pub type Result<T> = std::result::Result<T, Malformed>;

/// The bytes that are still unread.
#[derive(Clone, Copy)]
pub struct DataInput<'a>(pub &'a [u8]);

impl<'a> DataInput<'a> {
    pub fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or(Malformed::Truncated)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.take(N)?.try_into().expect("N bytes"))
    }

    pub fn byte(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn int(&mut self) -> Result<i32> {
        self.array().map(i32::from_be_bytes)
    }

    /// Reads an int that must not be negative.
    pub fn count(&mut self) -> Result<u32> {
        let count = self.int()?;
        count.try_into().map_err(|_| Malformed::Corrupt(format!("a count is {count}")))
    }

    /// Reads a long that must not be negative.
    pub fn size(&mut self) -> Result<u64> {
        let size = self.array().map(i64::from_be_bytes)?;
        size.try_into().map_err(|_| Malformed::Corrupt(format!("a size is {size}")))
    }

    /// Reads a length as an int, and then that many bytes.
    pub fn frame(&mut self) -> Result<&'a [u8]> {
        let length = self.count()?;
        self.take(length as usize)
    }

    /// Reads a length as a short, and then that many bytes.
    pub fn short_frame(&mut self) -> Result<&'a [u8]> {
        let length = self.array().map(u16::from_be_bytes)?;
        self.take(length.into())
    }

    pub fn text(&mut self) -> Result<Cow<'a, str>> {
        cesu8::from_java_cesu8(self.short_frame()?)
            .map_err(|_| Malformed::Corrupt("a name is not text".into()))
    }

    /// Reads a count as an int, and calls `item` that many times. Each call has to read at least
    /// one byte.
    pub fn each(&mut self, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        (0..self.count()?).try_for_each(|_| item(self))
    }

    /// Consumes `bytes` if they come next, and returns whether they did.
    pub fn eat(&mut self, bytes: &[u8]) -> bool {
        self.0.strip_prefix(bytes).map(|rest| self.0 = rest).is_some()
    }

    /// Finds the first position at which `attempt` succeeds. Returns the bytes before that
    /// position, and the result of `attempt`.
    pub fn seek<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<(&'a [u8], T)> {
        let bytes = self.0;
        (0..bytes.len()).find_map(|at| {
            let mut rest = Self(&bytes[at..]);
            let found = attempt(&mut rest)?;
            *self = rest;
            Some((&bytes[..at], found))
        })
    }
}
