//! The statements that `SqliteSaver` runs, and the things that people do to its file.
//!
//! It runs in the `sqlite3` shell. POSIX locks belong to a process, so within ours it would never
//! look like an agent.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use proptest::prelude::*;
use serde_json::{Value, json};

pub const THREADS: [&str; 4] = ["plain-a", "plain-b", "plain-c", "delta"];

const SETUP: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS checkpoints (thread_id TEXT NOT NULL, checkpoint_ns TEXT NOT NULL DEFAULT '', checkpoint_id TEXT NOT NULL,
        parent_checkpoint_id TEXT, type TEXT, checkpoint BLOB, metadata BLOB, PRIMARY KEY (thread_id, checkpoint_ns, checkpoint_id));
    CREATE TABLE IF NOT EXISTS writes (thread_id TEXT NOT NULL, checkpoint_ns TEXT NOT NULL DEFAULT '', checkpoint_id TEXT NOT NULL,
        task_id TEXT NOT NULL, idx INTEGER NOT NULL, channel TEXT NOT NULL, type TEXT, value BLOB, task_path TEXT NOT NULL DEFAULT '',
        PRIMARY KEY (thread_id, checkpoint_ns, checkpoint_id, task_id, idx));";

#[derive(Clone, Debug)]
pub enum Call {
    /// `back` counts from the newest checkpoint: above zero it forks, or lands late.
    Put {
        thread: &'static str,
        back: usize,
        is_due: bool,
        times: usize,
    },
    PutAgain {
        thread: &'static str,
    },
    Write {
        thread: &'static str,
        back: usize,
        channel: &'static str,
    },
    DeleteThread {
        thread: &'static str,
    },
    Vacuum,
    Close,
    BackUp,
    Restore,
    DeleteFile,
}

pub fn any_call() -> impl Strategy<Value = Call> {
    let thread = || prop::sample::select(&THREADS[..]);
    let back = || prop_oneof![4 => Just(0), 1 => 1..3_usize];
    let channel = prop::sample::select(
        &["messages", "messages", "__interrupt__", "__interrupt__", "__error__", "__resume__"][..],
    );
    let times = prop_oneof![12 => Just(1), 1 => Just(20), 1 => Just(110)];
    prop_oneof![
        12 => (thread(), back(), any::<bool>(), times).prop_map(|(thread, back, is_due, times)| Call::Put { thread, back, is_due, times }),
        2 => thread().prop_map(|thread| Call::PutAgain { thread }),
        12 => (thread(), back(), channel).prop_map(|(thread, back, channel)| Call::Write { thread, back, channel }),
        3 => thread().prop_map(|thread| Call::DeleteThread { thread }),
        1 => Just(Call::Vacuum),
        3 => Just(Call::Close),
        2 => Just(Call::BackUp),
        2 => Just(Call::Restore),
        1 => Just(Call::DeleteFile),
    ]
}

pub struct Saver {
    path: PathBuf,
    shell: Option<Child>,
    calls: u64,
}

fn nth_newest(thread: &str, back: usize) -> String {
    format!(
        "(SELECT checkpoint_id FROM checkpoints WHERE thread_id = '{thread}' ORDER BY checkpoint_id DESC LIMIT 1 OFFSET {back})"
    )
}

fn message(number: u64) -> Value {
    json!({"type": "human", "content": format!("word{number}"), "id": format!("m{number}"), "additional_kwargs": {}})
}

impl Saver {
    pub fn new(path: PathBuf) -> Self {
        Self { path, shell: None, calls: 0 }
    }

    /// `let_go` runs before the file is deleted or overwritten, as those need every holder gone.
    pub fn call(&mut self, call: &Call, let_go: impl Fn(&mut dyn FnMut())) {
        self.calls += 1;
        let (number, backup) = (self.calls, self.path.with_extension("backup"));
        match *call {
            Call::Put { thread, back, is_due, times } => {
                for time in 0..times {
                    self.calls += 1;
                    let id = format!("'1f000000-0000-6000-8000-{:012x}'", self.calls);
                    self.put(thread, &id, &nth_newest(thread, if time == 0 { back } else { 0 }), is_due);
                }
            }
            Call::PutAgain { thread } => {
                self.put(thread, &nth_newest(thread, 0), &nth_newest(thread, 1), true)
            }
            Call::Write { thread, back, channel } => {
                let (conflict, task, index, value) = match channel {
                    "__error__" => ("REPLACE", "task", -1, json!(format!("ValueError('boom {number}')"))),
                    "__interrupt__" => {
                        ("REPLACE", "task", -3, json!([{"id": format!("{number:032x}"), "value": number}]))
                    }
                    "__resume__" => ("REPLACE", "00000000-0000-0000-0000-000000000000", -4, json!("yes")),
                    _ => ("IGNORE", "task", 0, json!([message(number)])),
                };
                let (id, value) = (nth_newest(thread, back), value.to_string().replace('\'', "''"));
                self.run(&format!("INSERT OR {conflict} INTO writes SELECT '{thread}', '', {id}, '{task}', {index}, '{channel}', 'json', '{value}', '~__pregel_pull, work' WHERE {id} NOTNULL;"));
            }
            Call::DeleteThread { thread } => {
                self.run(&format!("BEGIN IMMEDIATE; DELETE FROM checkpoints WHERE thread_id = '{thread}'; DELETE FROM writes WHERE thread_id = '{thread}'; COMMIT;"));
            }
            Call::Vacuum => self.run("VACUUM;"),
            Call::Close => self.close(),
            Call::BackUp => self.run(&format!(".backup '{}'", backup.display())),
            Call::Restore | Call::DeleteFile => {
                self.close();
                let_go(&mut || match call {
                    Call::Restore if backup.exists() => {
                        fs::write(&self.path, fs::read(&backup).unwrap()).unwrap()
                    }
                    _ => drop(fs::remove_file(&self.path)),
                });
            }
        }
    }

    pub fn copy_to(&self, copy: &Path) {
        if self.path.exists() {
            let backup = format!(".backup '{}'", copy.display());
            assert!(
                Command::new("sqlite3")
                    .args(["-cmd", ".timeout 5000"])
                    .arg(&self.path)
                    .arg(backup)
                    .status()
                    .unwrap()
                    .success()
            );
        }
    }

    fn put(&mut self, thread: &str, id: &str, parent: &str, is_due: bool) {
        let number = self.calls;
        let mut checkpoint = json!({
            "v": 4,
            "ts": format!("2020-01-01T00:00:00.{number:06}+00:00"),
            "channel_values": {"mode": number % 3},
            "channel_versions": {"messages": "1", "branch:to:work": "1"},
        });
        let mut metadata = json!({"source": "loop", "step": number, format!("key{}", number % 4): number});
        if is_due {
            checkpoint["channel_values"]["branch:to:work"] = Value::Null;
        }
        match thread {
            "delta" => metadata["counters_since_delta_snapshot"] = json!({"messages": [1, 1]}),
            _ => {
                checkpoint["channel_values"]["messages"] =
                    (number.saturating_sub(2)..=number).map(message).collect()
            }
        }
        self.run(&format!("INSERT OR REPLACE INTO checkpoints SELECT '{thread}', '', {id}, {parent}, 'json', '{checkpoint}', '{metadata}' WHERE {id} NOTNULL;"));
    }

    /// Returns once the statements are committed.
    fn run(&mut self, sql: &str) {
        let setup = if self.shell.is_none() { format!(".timeout 5000\n{SETUP}") } else { String::new() };
        let shell = self.shell.get_or_insert_with(|| {
            let mut command = Command::new("sqlite3");
            command.arg("-bail").arg(&self.path).stdin(Stdio::piped()).stdout(Stdio::piped());
            command.spawn().expect("these tests need the sqlite3 shell")
        });
        writeln!(shell.stdin.as_mut().unwrap(), "{setup}\n{sql}\nSELECT 'done';").unwrap();
        let mut replies = BufReader::new(shell.stdout.as_mut().unwrap()).lines();
        assert!(replies.any(|line| line.unwrap() == "done"), "the saver failed on: {sql}");
    }

    fn close(&mut self) {
        if let Some(mut shell) = self.shell.take() {
            shell.wait().unwrap();
        }
    }
}

impl Drop for Saver {
    fn drop(&mut self) {
        self.close();
    }
}
