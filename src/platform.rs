//! All that differs between operating systems. Where POSIX locks cannot be probed, nobody is ever
//! known to have let go of the file, so a dead run is found by `stalled_after` alone.

use std::fs::{DirBuilder, File, Metadata, OpenOptions};
use std::io;
use std::path::Path;
use std::process::Command;
use std::time::SystemTime;

pub use self::imp::*;

/// Enough of a file's status to notice any write to it, or its replacement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileStatus {
    pub inode: u64,
    pub bytes: u64,
    pub changed_at: SystemTime,
}

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    private_folder(DirBuilder::new().recursive(true)).create(path)
}

/// Or opens it as it is.
pub fn create_private_file(path: &Path) -> io::Result<File> {
    match private_file(OpenOptions::new().write(true).create_new(true)).open(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            OpenOptions::new().write(true).open(path)
        }
        created => created.and_then(|file| give_to_owner_of_folder(&file, path).map(|()| file)),
    }
}

#[cfg(any(target_os = "linux", target_os = "macos"))]
mod imp {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, fchown};
    use std::os::unix::process::CommandExt;
    use std::time::Duration;

    use nix::fcntl::{FcntlArg, fcntl};
    use nix::libc;
    use nix::sys::resource::{Resource, getrlimit, setrlimit};
    use nix::unistd::{AccessFlags, access, geteuid};

    use super::*;

    pub fn status(metadata: &Metadata) -> FileStatus {
        // Unlike the modification time, `cp -p` cannot set this one back.
        let changed = Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32);
        FileStatus {
            inode: metadata.ino(),
            bytes: metadata.len(),
            changed_at: SystemTime::UNIX_EPOCH + changed,
        }
    }

    /// Whether another process has a lock on these bytes; our own locks do not count.
    pub fn is_locked(file: &File, start: i64, length: i64) -> Option<bool> {
        let mut lock = libc::flock {
            l_type: libc::F_WRLCK as _,
            l_whence: libc::SEEK_SET as _,
            l_start: start,
            l_len: length,
            l_pid: 0,
        };
        fcntl(file, FcntlArg::F_GETLK(&mut lock)).ok()?;
        Some(lock.l_type != libc::F_UNLCK as libc::c_short)
    }

    /// Whether files that SQLite creates beside this one will be writable by its owner. For root,
    /// SQLite hands them over itself.
    pub fn may_act_as_owner(path: &Path) -> bool {
        let is_writable = |path: &Path| access(path, AccessFlags::W_OK).is_ok();
        let is_owners =
            |metadata: Metadata| metadata.mode() & 0o200 != 0 && (geteuid().is_root() || is_ours(&metadata));
        path.metadata().is_ok_and(is_owners) && is_writable(path) && path.parent().is_some_and(is_writable)
    }

    pub fn is_ours(metadata: &Metadata) -> bool {
        metadata.uid() == geteuid().as_raw()
    }

    /// Keeps the terminal's Ctrl-C, which is meant for us, from reaching the child.
    pub fn detach(command: &mut Command) {
        command.process_group(0);
    }

    /// Every event stream takes a descriptor, and the usual soft limit is 1,024.
    pub fn allow_open_files(wanted: u64) -> io::Result<()> {
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
        Ok(setrlimit(Resource::RLIMIT_NOFILE, wanted.max(soft).min(hard), hard)?)
    }

    /// A command run as root must leave nothing that the owner's server cannot open.
    pub(super) fn give_to_owner_of_folder(file: &File, path: &Path) -> io::Result<()> {
        match path.parent().unwrap_or(path).metadata()? {
            folder if geteuid().is_root() && !is_ours(&folder) => {
                fchown(file, Some(folder.uid()), Some(folder.gid()))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn private_folder(builder: &mut DirBuilder) -> &mut DirBuilder {
        builder.mode(0o700)
    }

    pub(super) fn private_file(options: &mut OpenOptions) -> &mut OpenOptions {
        options.mode(0o600)
    }
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
mod imp {
    use super::*;

    pub fn status(metadata: &Metadata) -> FileStatus {
        FileStatus {
            inode: 0,
            bytes: metadata.len(),
            changed_at: metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH),
        }
    }

    pub fn is_locked(_: &File, _: i64, _: i64) -> Option<bool> {
        None
    }

    pub fn may_act_as_owner(path: &Path) -> bool {
        path.metadata().is_ok_and(|metadata| !metadata.permissions().readonly())
    }

    pub fn is_ours(_: &Metadata) -> bool {
        false
    }

    pub fn detach(_: &mut Command) {}

    pub fn allow_open_files(_: u64) -> io::Result<()> {
        Ok(())
    }

    pub(super) fn give_to_owner_of_folder(_: &File, _: &Path) -> io::Result<()> {
        Ok(())
    }

    pub(super) fn private_folder(builder: &mut DirBuilder) -> &mut DirBuilder {
        builder
    }

    pub(super) fn private_file(options: &mut OpenOptions) -> &mut OpenOptions {
        options
    }
}
