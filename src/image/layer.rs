//! Unpacks one layer into a folder.
//!
//! The files get numbers as their names, and an index says which path each has in the image. No
//! path and no link from an archive reaches the file system, so none can lead out of the folder.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};
use tar::EntryType;

use super::LARGEST_BYTES;
use crate::base::words;

pub const INDEX: &str = "index.json";
const MOST_ENTRIES: usize = 1_000_000;

#[derive(Default, Serialize, Deserialize)]
pub struct Index {
    pub bytes: u64,
    /// The paths are as the archive has them, and in its order.
    pub entries: Vec<(String, Entry)>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Entry {
    /// The content is in the file that has the entry's position as its name.
    File,
    Folder,
    SymbolicLink(String),
    HardLink(String),
}

pub fn unpack(blob: &Path, media_type: &str, folder: &Path) -> io::Result<()> {
    let blob = BufReader::new(File::open(blob)?);
    let content: Box<dyn Read> = match media_type {
        _ if media_type.ends_with("gzip") => Box::new(flate2::bufread::MultiGzDecoder::new(blob)),
        _ if media_type.ends_with("zstd") => Box::new(zstd::Decoder::with_buffer(blob)?),
        _ => Box::new(blob),
    };
    let (mut archive, mut index) = (tar::Archive::new(content), Index::default());
    for entry in archive.entries()? {
        let mut entry = entry?;
        index.bytes = index.bytes.saturating_add(entry.size());
        if index.bytes > LARGEST_BYTES || index.entries.len() == MOST_ENTRIES {
            let limit = words::size(LARGEST_BYTES);
            return Err(io::Error::other(format!("a layer has over {limit} or a million files")));
        }
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let target =
            String::from_utf8_lossy(&entry.link_name_bytes().unwrap_or_default()).into_owned();
        let kind = match entry.header().entry_type() {
            EntryType::Directory => Entry::Folder,
            EntryType::Symlink => Entry::SymbolicLink(target),
            EntryType::Link => Entry::HardLink(target),
            _ => {
                let mut file = File::create(folder.join(index.entries.len().to_string()))?;
                io::copy(&mut entry, &mut file)?;
                // A job's code gets hard links to these files, and must not change the cache.
                file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o444))?;
                Entry::File
            }
        };
        index.entries.push((path, kind));
    }
    fs::write(folder.join(INDEX), serde_json::to_vec(&index)?)
}

pub fn read_index(folder: &Path) -> io::Result<Index> {
    Ok(serde_json::from_slice(&fs::read(folder.join(INDEX))?)?)
}
