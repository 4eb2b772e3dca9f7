//! Writes a copy of `_metadata` that leaves out some operators and can be stored in another folder.

use super::OperatorId;
use super::input::{DataInput, Malformed, Result};
use super::metadata::{FILE, Metadata};

/// The operators that are kept are copied unchanged, except that each relative path becomes an
/// absolute path under `folder`.
pub fn without(metadata: &Metadata, left_out: &[OperatorId], folder: &str) -> Result<Vec<u8>> {
    let kept = metadata.operators.iter().filter(|operator| !left_out.contains(&operator.id));
    let mut out = [metadata.head, &(kept.clone().count() as u32).to_be_bytes()].concat();
    for operator in kept {
        let (mut rest, end) = (operator.raw.0, operator.raw.0.len() - operator.raw.1);
        for &(handle, length) in &operator.relative {
            out.extend(&rest[..rest.len() - handle.len() - 1]);
            let mut input = DataInput(handle);
            let path = format!("{folder}/{}", input.text()?);
            let path = cesu8::to_java_cesu8(&path);
            let size = u16::try_from(path.len())
                .map_err(|_| Malformed::Corrupt("a path is too long".into()))?;
            out.extend([&[FILE], input.take(8)?, &size.to_be_bytes(), &path].concat());
            rest = &handle[length..];
        }
        out.extend(&rest[..rest.len() - end]);
    }
    out.extend(metadata.trailer);
    Ok(out)
}
