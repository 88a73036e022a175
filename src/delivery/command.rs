//! Running `agent.resume_command`. It runs the user's graph, so nothing that happens to us may end it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::process::{Command, Stdio};

use tokio::io::AsyncWriteExt;

use crate::config::expand_home;
use crate::desk::Outcome;
use crate::platform;

const SHOWN_BYTES: u64 = 2000;

pub async fn run(words: &[String], folder: &Path, body: String) -> Outcome {
    let (mut child, mut errors) = match start(words, folder) {
        Ok(started) => started,
        Err(error) => return Outcome::Refused(format!("agent.resume_command could not be started: {error}")),
    };
    if let Some(mut input) = child.stdin.take() {
        // A command that exits without reading speaks through its exit status.
        let _ = input.write_all(body.as_bytes()).await;
    }
    match child.wait().await {
        Ok(status) if status.success() => Outcome::Taken,
        // Killed from outside, it could not say how far it got: the tool may have run.
        Ok(status) if status.code().is_none() => {
            Outcome::Unknown(format!("agent.resume_command was ended by {status}"))
        }
        Ok(status) => Outcome::Refused(
            format!("agent.resume_command ended with {status}\n{}", tail(&mut errors).unwrap_or_default())
                .trim()
                .into(),
        ),
        Err(error) => Outcome::Unknown(format!("agent.resume_command could not be waited for: {error}")),
    }
}

fn start(words: &[String], folder: &Path) -> io::Result<(tokio::process::Child, File)> {
    let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let program = expand_home(Path::new(program));
    let is_a_path = program.components().count() > 1;
    let mut command = Command::new(if is_a_path { folder.join(program) } else { program });
    // An unnamed file and not a pipe, which would break under the command if we were killed.
    let errors = tempfile::tempfile()?;
    command.args(arguments).current_dir(folder).env_remove("THREADDESK_API_KEY");
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(errors.try_clone()?);
    platform::detach(&mut command);
    Ok((tokio::process::Command::from(command).spawn()?, errors))
}

fn tail(file: &mut File) -> io::Result<String> {
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(SHOWN_BYTES)))?;
    let mut bytes = Vec::new();
    file.take(SHOWN_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}
