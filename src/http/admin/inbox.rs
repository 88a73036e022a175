//! The inbox: threads by phase, with search. It opens on what needs a person.

use std::collections::HashMap;

use actix_web::{HttpRequest, HttpResponse, get};
use askama::Template;
use serde::Deserialize;
use strum::VariantArray;

use super::frame::{self, Frame, When};
use crate::config::Role;
use crate::desk::{self, Desk, url_part};
use crate::http::access::Caller;
use crate::http::refusal::{Refusal, Result};
use crate::http::{Shared, input};
use crate::store::{Filter, HIGHLIGHT_END, HIGHLIGHT_START, Listed, Order, Page, SortBy};
use crate::thread::{Phase, clipped, shorten};

const ROWS: i64 = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
struct InboxQuery {
    /// A phase, or `all`.
    phase: String,
    q: String,
    page: Option<i64>,
}

#[derive(Template)]
#[template(path = "inbox.html")]
struct Inbox {
    frame: Frame,
    /// `None` for all.
    phase: Option<Phase>,
    typed: String,
    /// The thread whose id is exactly what was typed.
    named: Option<String>,
    tabs: Vec<Tab>,
    rows: Vec<Row>,
    first_row: i64,
    total: i64,
    previous: Option<String>,
    next: Option<String>,
}

struct Tab {
    name: String,
    url: String,
    count: i64,
    is_current: bool,
}

struct Row {
    id: String,
    url: String,
    title: String,
    phase: Phase,
    since: When,
    gist: Option<String>,
    /// Pieces of text, each marked if it is a match.
    snippet: Vec<(bool, String)>,
}

/// `customer_id:acme` filters on metadata; all else is words to find.
fn filter_of(typed: &str) -> Filter {
    let is_key = |key: &str| {
        key.starts_with(char::is_alphabetic)
            && key.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-' | '.'))
    };
    let mut filter = Filter::default();
    let mut is_quoted = false;
    let ends_word = |c: char| {
        is_quoted ^= c == '"';
        c.is_whitespace() && !is_quoted
    };
    for word in typed.split(ends_word) {
        match word
            .split_once(':')
            .filter(|(key, value)| is_key(key) && !value.is_empty() && !value.starts_with("//"))
        {
            Some((key, value)) => filter.typed_metadata.push((key.into(), value.trim_matches('"').into())),
            None => filter.text.extend([word, " "]),
        }
    }
    filter
}

pub fn search_url(frame: &Frame, phase: Option<Phase>, typed: &str, page: i64) -> String {
    let search = if typed.is_empty() { String::new() } else { format!("&q={}", url_part(typed)) };
    let page = if page > 1 { format!("&page={page}") } else { String::new() };
    format!("{}/admin?phase={}{search}{page}", frame.prefix, phase.map_or("all", Into::into))
}

impl Row {
    fn of(frame: &Frame, listed: Listed, snippet: Option<String>) -> Self {
        let snippet = clipped(&snippet.unwrap_or_default(), 600);
        let pieces =
            snippet.split([HIGHLIGHT_START, HIGHLIGHT_END]).enumerate().filter(|(_, text)| !text.is_empty());
        Self {
            url: frame.thread_url(&listed.id),
            title: shorten(listed.summary.title.as_deref().unwrap_or(&listed.id), 120),
            gist: listed.summary.gist(listed.phase),
            snippet: pieces.map(|(index, text)| (index % 2 == 1, text.into())).collect(),
            phase: listed.phase,
            since: listed.phase_since.into(),
            id: listed.id,
        }
    }
}

impl Inbox {
    fn fill(
        &mut self,
        desk: &Desk,
        mut filter: Filter,
        chosen: Option<Option<Phase>>,
        page: i64,
    ) -> desk::Result<()> {
        let counts: HashMap<_, _> = desk.count_by_phase(&filter)?;
        self.frame.readiness = desk.readiness();
        let count = |phase: Option<Phase>| {
            counts
                .iter()
                .filter(|(other, _)| phase.is_none_or(|phase| phase == **other))
                .map(|(_, count)| count)
                .sum()
        };
        self.phase = chosen
            .unwrap_or((self.typed.is_empty() && count(Some(Phase::Waiting)) > 0).then_some(Phase::Waiting));
        self.total = count(self.phase);
        let phases = Phase::VARIANTS.iter().copied().map(Some).chain([None]);
        let shown = phases
            .filter(|phase| *phase != Some(Phase::Unreadable) || count(*phase) > 0 || *phase == self.phase);
        let tab = |phase: Option<Phase>| Tab {
            name: phase.map_or("all", Into::into).into(),
            url: search_url(&self.frame, phase, &self.typed, 1),
            count: count(phase),
            is_current: phase == self.phase,
        };
        self.tabs = shown.map(tab).collect();

        let pages = ((self.total + ROWS - 1) / ROWS).max(1);
        let page = page.min(pages);
        let url = |page| search_url(&self.frame, self.phase, &self.typed, page);
        (self.previous, self.next) =
            ((page > 1).then(|| url(page - 1)), (page < pages).then(|| url(page + 1)));
        self.first_row = (page - 1) * ROWS;
        filter.phases = self.phase.map(|phase| vec![phase]);
        let order = if self.phase == Some(Phase::Waiting) { Order::Asc } else { Order::Desc };
        for listed in desk.list(
            &filter,
            Page {
                sort_by: SortBy::PhaseSince,
                order,
                after: None,
                offset: self.first_row,
                limit: Some(ROWS),
            },
        )? {
            let snippet =
                if filter.text.trim().is_empty() { None } else { desk.snippet(&listed, &filter.text)? };
            self.rows.push(Row::of(&self.frame, listed, snippet));
        }
        if !self.typed.is_empty() && self.rows.iter().all(|row| row.id != self.typed) {
            self.named = desk.thread(&self.typed)?.map(|_| self.frame.thread_url(&self.typed));
        }
        Ok(())
    }
}

#[get("/admin")]
pub async fn get_inbox(app: Shared, caller: Caller, request: HttpRequest) -> Result<HttpResponse> {
    let frame = Frame::for_role(&app, &caller, Role::Viewer, "Inbox")?;
    let query: InboxQuery = input::query(&request)?;
    let chosen = match query.phase.as_str() {
        "" => None,
        "all" => Some(None),
        name => Some(Some(
            name.parse().map_err(|_| Refusal::Malformed(format!("phase: there is none called {name}")))?,
        )),
    };
    let (page, filter) = (input::bounded("page", query.page, 1, 1..=i64::MAX)?, filter_of(&query.q));
    filter.check_size().map_err(Refusal::Invalid)?;
    let (tabs, rows) = Default::default();
    let mut inbox = Inbox {
        frame,
        phase: None,
        typed: query.q.trim().into(),
        named: None,
        tabs,
        rows,
        first_row: 0,
        total: 0,
        previous: None,
        next: None,
    };
    let inbox = app.run(move |desk| match inbox.fill(desk, filter, chosen, page) {
        // The frame then shows the progress, in place of any list.
        Err(desk::Error::NotReady(_)) => Ok(Inbox {
            frame: Frame { readiness: desk.readiness(), ..inbox.frame },
            tabs: Vec::new(),
            ..inbox
        }),
        filled => filled.map(|()| inbox),
    });
    Ok(frame::page(&mut HttpResponse::Ok(), &inbox.await?))
}

/// For the script, which keeps the page's title current.
#[get("/admin/waiting")]
pub async fn get_waiting_count(app: Shared, caller: Caller) -> Result<HttpResponse> {
    Ok(HttpResponse::Ok().json(Frame::for_role(&app, &caller, Role::Viewer, "")?.waiting))
}
