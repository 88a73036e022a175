//! Markdown written by a model or a stranger, as HTML that can do nothing: markup in it is shown as
//! text, an image is never fetched, and a link can only be a web or mail address.

use askama::Template;
use askama::filters::HtmlSafe;
use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd, html};

#[derive(Template)]
#[template(ext = "html", source = "{{ html|safe }}")]
pub struct Markdown {
    html: String,
}

impl HtmlSafe for Markdown {}

fn is_safe(url: &str, kind: LinkType) -> bool {
    kind == LinkType::Email
        || url::Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https" | "mailto"))
}

impl Markdown {
    pub fn new(text: &str) -> Self {
        let mut open_links = Vec::new();
        let events = Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH)
            .filter_map(|event| match event {
                Event::Html(markup) | Event::InlineHtml(markup) => Some(Event::Text(markup)),
                Event::Start(Tag::HtmlBlock) => Some(Event::Start(Tag::Paragraph)),
                Event::End(TagEnd::HtmlBlock) => Some(Event::End(TagEnd::Paragraph)),
                Event::SoftBreak => Some(Event::HardBreak),
                Event::Start(
                    Tag::Link { link_type, dest_url, title, id }
                    | Tag::Image { link_type, dest_url, title, id },
                ) => {
                    let is_kept = is_safe(&dest_url, link_type) && !open_links.contains(&true);
                    open_links.push(is_kept);
                    is_kept.then_some(Event::Start(Tag::Link { link_type, dest_url, title, id }))
                }
                Event::End(TagEnd::Link | TagEnd::Image) => {
                    open_links.pop()?.then_some(Event::End(TagEnd::Link))
                }
                // A message's headings sit below the page's own.
                Event::Start(Tag::Heading { .. }) => Some(Event::Start(Tag::Heading {
                    level: HeadingLevel::H3,
                    id: None,
                    classes: Vec::new(),
                    attrs: Vec::new(),
                })),
                Event::End(TagEnd::Heading(_)) => Some(Event::End(TagEnd::Heading(HeadingLevel::H3))),
                Event::Start(Tag::CodeBlock(_)) => {
                    Some(Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)))
                }
                // Alignment becomes a style attribute, which the page's policy forbids.
                Event::Start(Tag::Table(_)) => Some(Event::Start(Tag::Table(Vec::new()))),
                other => Some(other),
            });
        let mut html = String::new();
        html::push_html(&mut html, events);
        Self { html }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_in_it_can_act() {
        for (text, html) in [
            ("<script>alert(1)</script>", "<p>&lt;script&gt;alert(1)&lt;/script&gt;</p>\n"),
            ("a <b onclick=x>b</b>", "<p>a &lt;b onclick=x&gt;b&lt;/b&gt;</p>\n"),
            ("[go](JavaScript:alert(1)) [up](/admin/sign-out)", "<p>go up</p>\n"),
            (
                "![chart](https://example.com/c.png)",
                "<p><a href=\"https://example.com/c.png\">chart</a></p>\n",
            ),
        ] {
            assert_eq!(Markdown::new(text).html, html);
        }
    }
}
