//! Rotates files in memory at random, and checks that the decisions lead through every byte once.

use std::path::PathBuf;

use super::*;
use crate::stream::connectors::file::identity::FileId;
use crate::stream::connectors::file::input::fingerprint::FingerprintHasher;
use crate::stream::connectors::file::input::listing::Compression;

const HEADER: &str = "the,same,header,starts,every,file\n";

#[derive(Clone)]
struct FakeFile {
    inode: u64,
    modified: u64,
    text: String,
}

/// The followed file is the first, and each rotated file has its number as its index.
struct FakeFolder {
    files: Vec<FakeFile>,
    clock: u64,
    written: Vec<String>,
}

impl FakeFolder {
    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    fn append(&mut self) {
        let line = format!("record {}", self.written.len());
        self.files[0].modified = self.tick();
        if self.files[0].text.is_empty() {
            self.files[0].text += HEADER;
        }
        self.files[0].text += &format!("{line}\n");
        self.written.push(line);
    }

    /// Takes the lowest free inode, so that inodes are reused.
    fn create(&mut self, text: String) -> FakeFile {
        let inode = (0..).find(|inode| self.files.iter().all(|file| file.inode != *inode)).unwrap();
        FakeFile { inode, modified: self.tick(), text }
    }

    fn entries(&self) -> Vec<ListedFile> {
        let entry = |(number, file): (usize, &FakeFile)| ListedFile {
            path: PathBuf::from(number.to_string()),
            naming: if number == 0 { Naming::Followed } else { Naming::Counter(Reverse(number as u64)) },
            compression: Compression::None,
            id: FileId::of_inode(file.inode),
            len: file.text.len() as u64,
            modified: file.modified,
        };
        self.files.iter().enumerate().rev().map(entry).collect()
    }

    /// Reads on from the marker as a resumed run does, and returns the new records.
    fn read(&self, marker: &mut FileMarker) -> Vec<String> {
        let entries = self.entries();
        let text_of = |entry: &ListedFile| &self.files[entry.path.to_str().unwrap().parse::<usize>().unwrap()].text;
        let files = RotationView { entries: &entries, open: |entry: &ListedFile| Ok(text_of(entry).as_bytes()) };
        let mut location = files.locate(marker, &[]);
        assert_eq!(location.is_some(), marker.fingerprint.len > 0);
        let mut records = Vec::new();
        loop {
            if let Some(FileLocation { index, .. }) = location {
                let (text, mut hasher) = (text_of(&entries[index]), FingerprintHasher::default());
                let new = text[marker.fingerprint.len as usize..].lines().filter(|line| line.starts_with("record"));
                records.extend(new.map(String::from));
                hasher.update(text.as_bytes());
                marker.fingerprint = hasher.fingerprint();
                marker.modified = marker.modified.max(entries[index].modified);
            }
            let Some(index) = files.successor(marker, location, &[]) else { return records };
            *marker = marker.of_successor(&entries, index);
            location = Some(FileLocation { index, is_shorter: false });
        }
    }
}

#[test]
fn every_record_is_read_once_and_in_order_whatever_the_rotations() {
    for seed in 0..500_u64 {
        let mut state = seed;
        let mut random = |below: u64| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            (state >> 33) % below
        };
        let files = vec![FakeFile { inode: 0, modified: 0, text: String::new() }];
        let mut folder = FakeFolder { files, clock: 0, written: Vec::new() };
        let mut marker = FileMarker::before_followed(&folder.entries());
        let mut read = Vec::new();
        for _ in 0..60 {
            match random(10) {
                0 | 1 if seed % 2 == 0 => {
                    let new = folder.create(String::new());
                    folder.files.insert(0, new);
                }
                0 | 1 => {
                    let copy = folder.create(folder.files[0].text.clone());
                    folder.files.insert(1, copy);
                    // The rotation may crash before it truncates.
                    if random(4) > 0 {
                        folder.files[0].text.clear();
                    }
                }
                // Compression makes a new file with the same time.
                2 if folder.files.len() > 1 => {
                    let number = 1 + random(folder.files.len() as u64 - 1) as usize;
                    folder.files[number].inode = folder.create(String::new()).inode;
                }
                3 | 4 => read.extend(folder.read(&mut marker)),
                _ => folder.append(),
            }
        }
        read.extend(folder.read(&mut marker));
        assert_eq!(read, folder.written, "seed {seed}");
    }
}
