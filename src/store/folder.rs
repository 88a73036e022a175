//! The data folder: our database, the generated key, and the locks that say who keeps them.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::platform;

pub struct Folder(PathBuf);

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Lock {
    /// The right to hand answers over and to send webhooks.
    Server,
    /// The right to write the index: a server's, or else a command's.
    Index,
    /// Shared by the deletes and prunes under way. Whoever has it alone may finish what they left.
    Erasing,
}

impl Folder {
    pub fn new(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    fn database(&self) -> PathBuf {
        self.0.join("threaddesk.sqlite")
    }

    pub fn key_file(&self) -> PathBuf {
        self.0.join("admin.key")
    }

    pub fn is_set_up(&self) -> bool {
        self.database().exists()
    }

    /// Returns the path of the database.
    pub(super) fn create(&self) -> io::Result<PathBuf> {
        platform::create_private_folder(&self.0)?;
        // Opening a database that this process already uses, and closing it, would drop its locks.
        if !self.is_set_up() {
            platform::create_private_file(&self.0.join(".gitignore"))?.write_all(b"*\n")?;
            platform::create_private_file(&self.database())?;
        }
        Ok(self.database())
    }

    /// Held for as long as the returned file is open. `None` if another process has it.
    pub fn lock(&self, lock: Lock) -> io::Result<Option<File>> {
        let file = self.lock_file(lock)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Waits for whoever has it alone.
    pub fn share(&self, lock: Lock) -> io::Result<File> {
        let file = self.lock_file(lock)?;
        file.lock_shared()?;
        Ok(file)
    }

    fn lock_file(&self, lock: Lock) -> io::Result<File> {
        platform::create_private_folder(&self.0)?;
        platform::create_private_file(&self.0.join(format!("{lock}.lock")))
    }

    pub fn read_key(&self) -> io::Result<Option<String>> {
        match fs::read_to_string(self.key_file()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            text => Ok(Some(text?.trim().to_owned()).filter(|key| !key.is_empty())),
        }
    }

    pub fn keep_key(&self, key: &str) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
        writeln!(file, "{key}")?;
        file.as_file().sync_all()?;
        file.persist(self.key_file())?;
        Ok(())
    }
}
