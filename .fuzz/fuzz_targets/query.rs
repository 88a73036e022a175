//! Any typed text is a valid search.
#![no_main]

use std::sync::LazyLock;

use tempfile::TempDir;
use threaddesk::store::{Filter, Folder, Store};

static STORE: LazyLock<(Store, TempDir)> = LazyLock::new(|| {
    let folder = TempDir::new().unwrap();
    (Store::open(&Folder::new(folder.path().into()), None).unwrap(), folder)
});

libfuzzer_sys::fuzz_target!(|typed: &str| {
    let filter = Filter { text: typed.into(), ..Filter::default() };
    if filter.check_size().is_ok() {
        assert_eq!(STORE.0.read(|db| db.count(&filter)).unwrap(), 0);
    }
});
