//! Compacting and backing up, which take the two files as a whole.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{Desk, Error, Result};
use crate::source;
use crate::store::Folder;

impl Desk {
    /// Returns the size of the agent's file before and after.
    pub fn compact(&self) -> Result<(u64, u64)> {
        self.check_changeable()?;
        self.finish_erasures()?;
        let before = self.source.sizes().total();
        self.source.compact()?;
        self.store.get().map(|store| store.compact()).transpose()?;
        self.source.release();
        Ok((before, self.source.sizes().total()))
    }

    /// Copies the agent's file to `destination`, and our own into the data folder beside it,
    /// which is returned if we have one.
    pub fn back_up(&self, destination: &Path, progress: impl Fn(u64, u64)) -> Result<Option<PathBuf>> {
        let folder = Folder::new(destination.with_added_extension("threaddesk"));
        let mut stale_wal = destination.as_os_str().to_owned();
        stale_wal.push("-wal");
        if let Some(taken) =
            [destination, folder.path(), Path::new(&stale_wal)].into_iter().find(|path| path.exists())
        {
            return Err(Error::Conflict(format!("{} already exists", taken.display())));
        }
        let failed = |error: io::Error| {
            Error::Invalid(format!("{} cannot be written: {error}", destination.display()))
        };
        // Under another name until it is whole, so that a cut-off copy never passes for a backup.
        let partial = tempfile::NamedTempFile::new_in(destination.parent().unwrap_or(destination))
            .map_err(failed)?
            .into_temp_path();
        self.source.back_up(&partial, progress)?;
        let mut permissions = fs::metadata(self.source.path()).map_err(source::Error::from)?.permissions();
        if permissions.readonly() {
            permissions = fs::metadata(&partial).map_err(failed)?.permissions();
        }
        fs::set_permissions(&partial, permissions).map_err(failed)?;
        if let Some(store) = self.store.get() {
            store.back_up(&folder)?;
            self.folder
                .read_key()
                .map_err(failed)?
                .iter()
                .try_for_each(|key| folder.keep_key(key))
                .map_err(failed)?;
        }
        partial.persist_noclobber(destination).map_err(|refusal| failed(refusal.error))?;
        Ok(self.store.get().map(|_| folder.path().into()))
    }
}
