//! The binary form of a record in a chunk: flags, the key, the value of the interval field, the
//! version, and the fields.

use super::value::{put_frame, take_frame};

const RIGHT: u8 = 1;
const TOMBSTONE: u8 = 2;
const HAS_POINT: u8 = 4;
const HAS_VERSION: u8 = 8;

#[derive(Clone, Copy)]
pub struct EncodedRecord<'a> {
    /// 0 is left, and 1 is right.
    pub side: usize,
    pub is_tombstone: bool,
    pub key: &'a [u8],
    /// The value of the interval field.
    pub point: Option<i128>,
    pub version: Option<i128>,
    pub body: &'a [u8],
}

impl<'a> EncodedRecord<'a> {
    #[inline]
    pub fn put(&self, out: &mut Vec<u8>) {
        let flag = |is_set: bool, flag| if is_set { flag } else { 0 };
        out.push(
            flag(self.side == 1, RIGHT)
                | flag(self.is_tombstone, TOMBSTONE)
                | flag(self.point.is_some(), HAS_POINT)
                | flag(self.version.is_some(), HAS_VERSION),
        );
        put_frame(out, self.key);
        for number in [self.point, self.version].into_iter().flatten() {
            out.extend_from_slice(&number.to_ne_bytes());
        }
        put_frame(out, self.body);
    }

    #[inline]
    pub fn take(bytes: &mut &'a [u8]) -> Self {
        let flags = *bytes.split_off_first().expect("a complete record");
        let key = take_frame(bytes);
        let [point, version] = [HAS_POINT, HAS_VERSION].map(|flag| {
            (flags & flag != 0).then(|| {
                let number = bytes.split_off(..16).and_then(|it| it.try_into().ok());
                i128::from_ne_bytes(number.expect("a complete record"))
            })
        });
        let (side, is_tombstone) = (usize::from(flags & RIGHT), flags & TOMBSTONE != 0);
        Self { side, is_tombstone, key, point, version, body: take_frame(bytes) }
    }

    /// The hash of the key. The seed is fixed, because the hash decides the order of the lines in
    /// the differences file.
    #[inline]
    pub fn hash(&self) -> u64 {
        twox_hash::XxHash3_64::oneshot(self.key)
    }
}
