//! Threaddesk opens the SQLite file of a LangGraph agent and tells what each thread is doing.
//!
//! A module imports only those before it here; `docs/architecture.md` says what goes where.

pub mod time;

pub mod platform;

pub mod config;

pub mod codec;

pub mod checkpoint;

pub mod thread;

pub mod source;

pub mod store;

pub mod desk;

pub mod delivery;

pub mod http;

pub mod cli;
