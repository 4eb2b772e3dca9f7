//! The file system that an image's layers add up to. It exists only in memory, and its links are
//! followed there, so they cannot lead to a file of this machine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::layer::{Entry, Index};

/// Linux has the same limit.
const MOST_LINKS: usize = 40;
const MOST_EXPORTED_FILES: usize = 200_000;
const WHITEOUT: &str = ".wh.";
const OPAQUE: &str = ".wh..wh..opq";

/// The names from the root down. None of them is empty, `.` or `..`.
type Names = Vec<String>;

/// A folder is there if something is in it.
#[derive(Default)]
pub struct FileTree(BTreeMap<Names, Node>);

#[derive(Clone)]
enum Node {
    /// The path of the content in the cache.
    File(PathBuf),
    Link(String),
}

impl FileTree {
    /// `folder` has the layer's files.
    pub(super) fn add_layer(&mut self, index: Index, folder: &Path) {
        let entries = index.entries.into_iter().map(|(path, entry)| (names_of(&path), entry));
        let (whiteouts, entries): (Vec<_>, Vec<_>) = (entries.enumerate())
            .partition(|(_, (names, _))| names.last().is_some_and(|it| it.starts_with(WHITEOUT)));
        // A whiteout hides only what is in the layers below, wherever it stands in its own.
        for (_, (mut names, _)) in whiteouts {
            let name = names.pop().unwrap_or_default();
            names.extend((name != OPAQUE).then(|| name[WHITEOUT.len()..].to_owned()));
            self.remove(&names);
        }
        for (position, (names, entry)) in entries {
            let node = match entry {
                Entry::Folder => {
                    self.0.remove(&names);
                    continue;
                }
                Entry::File => Some(Node::File(folder.join(position.to_string()))),
                Entry::SymbolicLink(target) => Some(Node::Link(target)),
                Entry::HardLink(target) => self.0.get(&names_of(&target)).cloned(),
            };
            if let Some(node) = node.filter(|_| !names.is_empty()) {
                self.remove(&names);
                self.0.insert(names, node);
            }
        }
    }

    pub fn is_file(&self, path: &str) -> bool {
        self.resolve(path).is_some_and(|names| self.0.contains_key(&names))
    }

    /// Whether this is a file, or a folder that is not empty.
    pub fn has(&self, path: &str) -> bool {
        self.resolve(path).is_some_and(|names| self.below(&names).next().is_some())
    }

    /// Makes a file or a folder appear at the same path below `root`, with a plain file in the place
    /// of each link. Returns where it is.
    pub fn export(&self, path: &str, root: &Path) -> io::Result<PathBuf> {
        let target = root.join(names_of(path).join("/"));
        self.export_as(path, &target).map(|()| target)
    }

    pub fn export_as(&self, path: &str, target: &Path) -> io::Result<()> {
        let mut files = Vec::new();
        self.collect(path, target, true, &mut files);
        if files.len() > MOST_EXPORTED_FILES {
            return Err(io::Error::other(format!("{path} has over {MOST_EXPORTED_FILES} files")));
        }
        for (content, file) in files.into_iter().filter(|(_, file)| !file.exists()) {
            file.parent().into_iter().try_for_each(fs::create_dir_all)?;
            // The cache can be on another disk.
            fs::hard_link(content, &file).or_else(|_| fs::copy(content, &file).map(drop))?;
        }
        Ok(())
    }

    /// Inside a folder that a link has led to, only links to files are followed. Otherwise a link
    /// to a folder above it would never end.
    fn collect<'a>(
        &'a self,
        path: &str,
        target: &Path,
        follows: bool,
        files: &mut Vec<(&'a Path, PathBuf)>,
    ) {
        let Some(base) = self.resolve(path) else { return };
        for (names, node) in self.below(&base) {
            let target =
                names[base.len()..].iter().fold(target.to_owned(), |it, name| it.join(name));
            match node {
                _ if files.len() > MOST_EXPORTED_FILES => return,
                Node::File(content) => files.push((content, target)),
                Node::Link(_) if follows || self.is_file(&names.join("/")) => {
                    self.collect(&names.join("/"), &target, false, files);
                }
                Node::Link(_) => {}
            }
        }
    }

    /// Follows every link in the path. Returns `None` if they form a loop.
    fn resolve(&self, path: &str) -> Option<Names> {
        let mut left: Vec<_> = path.rsplit('/').collect();
        let (mut names, mut links) = (Names::new(), 0..MOST_LINKS);
        while let Some(name) = left.pop() {
            step(&mut names, name);
            if let Some(Node::Link(target)) = self.0.get(&names) {
                links.next()?;
                names.truncate(if target.starts_with('/') { 0 } else { names.len() - 1 });
                left.extend(target.rsplit('/'));
            }
        }
        Some(names)
    }

    /// The node at this path, and all those below it.
    fn below<'a>(&'a self, base: &Names) -> impl Iterator<Item = (&'a Names, &'a Node)> {
        self.0.range::<Names, _>(base..).take_while(move |(names, _)| names.starts_with(base))
    }

    fn remove(&mut self, base: &Names) {
        for names in self.below(base).map(|(names, _)| names.clone()).collect::<Vec<_>>() {
            self.0.remove(&names);
        }
    }
}

fn names_of(path: &str) -> Names {
    let mut names = Names::new();
    path.split('/').for_each(|name| step(&mut names, name));
    names
}

/// As in a container, the parent of the root is the root.
fn step(names: &mut Names, name: &str) {
    match name {
        "" | "." => {}
        ".." => drop(names.pop()),
        name => names.push(name.into()),
    }
}

#[cfg(test)]
mod tests {
    use tar::EntryType::{self, Link, Regular, Symlink};

    use super::*;
    use crate::image::layer;

    /// Each entry has a path, and then a file's content or a link's target. Returns each file that
    /// an export of `/opt` creates anywhere in the test's folder, with its content.
    fn exported(layers: &[&[(EntryType, &str, &str)]]) -> Vec<String> {
        let (top, mut tree) = (tempfile::tempdir().unwrap(), FileTree::default());
        for (number, entries) in layers.iter().enumerate() {
            let mut archive = tar::Builder::new(Vec::new());
            for (kind, path, text) in *entries {
                let (mut header, content) =
                    (tar::Header::new_gnu(), if *kind == Regular { *text } else { "" });
                // The builder itself would refuse a path with `..`.
                header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
                header.set_link_name_literal(text).unwrap();
                header.set_entry_type(*kind);
                header.set_size(content.len() as u64);
                header.set_cksum();
                archive.append(&header, content.as_bytes()).unwrap();
            }
            let (blob, folder) =
                (top.path().join("cache/blob"), top.path().join(format!("cache/{number}")));
            fs::create_dir_all(&folder).unwrap();
            fs::write(&blob, zstd::encode_all(&archive.into_inner().unwrap()[..], 1).unwrap())
                .unwrap();
            layer::unpack(&blob, "application/vnd.oci.image.layer.v1.tar+zstd", &folder).unwrap();
            tree.add_layer(layer::read_index(&folder).unwrap(), &folder);
        }
        tree.export("/opt", &top.path().join("root")).unwrap();
        let all = walkdir::WalkDir::new(top.path()).sort_by_file_name().into_iter().flatten();
        let line = |it: walkdir::DirEntry| {
            let path = it.path().strip_prefix(top.path()).unwrap().display().to_string();
            let is_file = it.file_type().is_file();
            assert!(is_file || it.file_type().is_dir(), "{path}");
            (is_file && !path.starts_with("cache/"))
                .then(|| format!("{path}={}", fs::read_to_string(it.path()).unwrap()))
        };
        all.filter_map(line).collect()
    }

    #[test]
    fn a_later_layer_replaces_and_removes_files() {
        let base: &[_] = &[
            (Regular, "opt/lib/old.jar", "1"),
            (Regular, "opt/lib/kept.jar", "2"),
            (Regular, "opt/usrlib/a.jar", "3"),
            (Regular, "./opt/job.jar", "4"),
        ];
        let own: &[_] = &[
            (Regular, "opt/usrlib/b.jar", "5"),
            (Regular, "opt/usrlib/.wh..wh..opq", ""),
            (Regular, "opt/lib/.wh.old.jar", ""),
            (Regular, "opt/job.jar", "6"),
            (Link, "opt/same.jar", "opt/job.jar"),
        ];
        let expected = ["job.jar=6", "lib/kept.jar=2", "same.jar=6", "usrlib/b.jar=5"];
        assert_eq!(exported(&[base, own]), expected.map(|it| format!("root/opt/{it}")));
    }

    #[test]
    fn no_path_and_no_link_leads_out_of_the_image() {
        let layer: &[_] = &[
            (Regular, "../../opt/climbs", "1"),
            (Regular, "etc/passwd", "of the image"),
            (Symlink, "opt/absolute", "/etc/passwd"),
            (Symlink, "opt/relative", "../../../../../../etc/passwd"),
            (Symlink, "opt/missing", "/etc/hostname"),
            (Link, "opt/hard", "/etc/hostname"),
            (Symlink, "opt/loop", "loop"),
            (Symlink, "etc/up", "/"),
            (Symlink, "opt/folder", "/etc"),
        ];
        let expected = [
            "absolute=of the image",
            "climbs=1",
            "folder/passwd=of the image",
            "relative=of the image",
        ];
        assert_eq!(exported(&[layer]), expected.map(|it| format!("root/opt/{it}")));
    }
}
