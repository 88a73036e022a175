//! The three files as the operating system shows them: their status, and who has them locked.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use parking_lot::RwLock;

use crate::platform::{self, FileStatus};

/// Every connection in WAL mode keeps these two ranges locked until it closes.
const MAIN_LOCK: (i64, i64) = (0x4000_0002, 510);
const SHM_LOCK: (i64, i64) = (128, 1);
/// Of the `-shm` file, for the length of a write transaction.
const WRITER_LOCK: (i64, i64) = (120, 1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    Nobody,
    Somebody,
    /// A process that lost its lock on the main file by copying it. Our close must leave it its WAL.
    SomebodyUnlocked,
    /// The platform cannot tell.
    Unknown,
}

impl Holder {
    pub fn is_present(self) -> bool {
        matches!(self, Self::Somebody | Self::SomebodyUnlocked)
    }
}

/// An empty file counts as none: merely reading creates and removes an empty WAL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    pub main: Option<FileStatus>,
    pub wal: Option<FileStatus>,
}

pub struct Files {
    pub main: PathBuf,
    /// The WAL and its index, which lie beside the file that a symbolic link leads to.
    sidecars: RwLock<[PathBuf; 2]>,
}

fn sidecars_of(main: &Path) -> [PathBuf; 2] {
    let real = main.canonicalize().unwrap_or_else(|_| main.into());
    ["-wal", "-shm"].map(|suffix| {
        let mut name = real.clone().into_os_string();
        name.push(suffix);
        name.into()
    })
}

fn status(path: &Path) -> Option<FileStatus> {
    fs::metadata(path).ok().as_ref().map(platform::status).filter(|file| file.bytes > 0)
}

impl Files {
    pub fn new(main: &Path) -> Self {
        Self { main: main.into(), sidecars: sidecars_of(main).into() }
    }

    pub fn resolve_links(&self) {
        *self.sidecars.write() = sidecars_of(&self.main);
    }

    pub fn stamp(&self) -> Stamp {
        // A closing agent changes the main file and then removes the WAL, so this order sees one or the other.
        let wal = status(&self.sidecars.read()[0]);
        Stamp { main: status(&self.main), wal }
    }

    pub fn has_sidecars(&self) -> bool {
        self.sidecars.read().iter().all(|path| path.exists())
    }

    /// Sidecars that belong to a user other than the file's owner would lock the agent out.
    pub fn remove_own_sidecars(&self) {
        let sidecars = self.sidecars.read();
        let is_ours = |path: &Path| fs::metadata(path).is_ok_and(|metadata| platform::is_ours(&metadata));
        if status(&sidecars[0]).is_none() {
            for path in sidecars.iter().filter(|path| is_ours(path)) {
                let _ = fs::remove_file(path);
            }
        }
    }
}

/// Descriptors for asking who holds the file. Closing any descriptor of a file drops all of this
/// process's locks on it, so a probe must outlive every connection.
pub struct Probe {
    main: Descriptor,
    shm: Option<Descriptor>,
}

struct Descriptor {
    file: File,
    inode: u64,
}

impl Descriptor {
    fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        Ok(Self { file, inode: platform::status(&metadata).inode })
    }

    fn is_at(&self, path: &Path) -> bool {
        fs::metadata(path).is_ok_and(|metadata| platform::status(&metadata).inode == self.inode)
    }

    fn is_locked(&self, (start, length): (i64, i64)) -> Option<bool> {
        platform::is_locked(&self.file, start, length)
    }
}

impl Probe {
    pub fn open(files: &Files) -> io::Result<Self> {
        Ok(Self { main: Descriptor::open(&files.main)?, shm: None })
    }

    pub fn is_of_another_file(&self, files: &Files) -> bool {
        !self.main.is_at(&files.main)
    }

    pub fn holder(&mut self, files: &Files) -> Holder {
        match self.main.is_locked(MAIN_LOCK) {
            None => Holder::Unknown,
            Some(true) => Holder::Somebody,
            Some(false) if self.is_shm_locked(files, SHM_LOCK) => Holder::SomebodyUnlocked,
            Some(false) => Holder::Nobody,
        }
    }

    pub fn is_being_written(&mut self, files: &Files) -> bool {
        self.is_shm_locked(files, WRITER_LOCK)
    }

    fn is_shm_locked(&mut self, files: &Files, range: (i64, i64)) -> bool {
        let path = &files.sidecars.read()[1];
        self.shm = self.shm.take().filter(|shm| shm.is_at(path)).or_else(|| Descriptor::open(path).ok());
        self.shm.as_ref().and_then(|shm| shm.is_locked(range)) == Some(true)
    }
}
