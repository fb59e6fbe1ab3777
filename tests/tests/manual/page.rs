//! The pages of the manual, and their blocks, inline code and links.

use std::fs;
use std::path::Path;

use ferrite_tests::repository;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

#[derive(Default)]
pub struct Page {
    /// From the root of the repository.
    pub name: String,
    pub blocks: Vec<Block>,
    /// The inline code.
    pub spans: Vec<String>,
    /// Inline code that the page quotes without offering it, such as another library's options.
    pub not_taken: Vec<String>,
    links: Vec<String>,
    anchors: Vec<String>,
}

pub struct Block {
    /// The page and the line.
    pub place: String,
    pub language: String,
    /// The comment on the line above, if there is one.
    pub mark: String,
    pub text: String,
}

impl Page {
    pub fn all() -> Vec<Page> {
        let chosen = std::env::var("MANUAL_PAGES").ok();
        let is_chosen = |name: &str| chosen.as_ref().is_none_or(|list| list.split(',').any(|end| name.ends_with(end)));
        let mut names = Vec::new();
        for folder in ["", "docs/"] {
            let entries = fs::read_dir(repository().join(folder)).unwrap();
            names.extend(entries.map(|entry| format!("{folder}{}", entry.unwrap().file_name().display())));
        }
        names.retain(|name| name.ends_with(".md") && is_chosen(name));
        assert!(!names.is_empty(), "MANUAL_PAGES names no page");
        names.iter().map(|name| Page::read(name)).collect()
    }

    fn read(name: &str) -> Page {
        Page::parse(name, &fs::read_to_string(repository().join(name)).unwrap())
    }

    pub fn parse(name: &str, source: &str) -> Page {
        let (mut page, mut text) = (Page { name: name.into(), ..Page::default() }, String::new());
        let mut kind = CodeBlockKind::Indented;
        for (event, range) in Parser::new_ext(source, Options::ENABLE_TABLES).into_offset_iter() {
            match event {
                Event::Start(Tag::CodeBlock(started)) => (kind, text) = (started, String::new()),
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Text(more) => text += &more,
                Event::Code(span) => {
                    text += &span;
                    page.spans.push(span.into());
                }
                Event::Html(line) if line.starts_with("<!-- not taken:") => {
                    page.not_taken.extend(line.split('`').skip(1).step_by(2).map(String::from))
                }
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&text)),
                Event::End(TagEnd::CodeBlock) => {
                    let above: Vec<&str> = source[..range.start].split('\n').collect();
                    let comment = above.iter().rev().nth(1).and_then(|line| line.trim().strip_prefix("<!--"));
                    page.blocks.push(Block {
                        place: format!("{name}:{}", above.len()),
                        language: if let CodeBlockKind::Fenced(info) = &kind {
                            info.to_string()
                        } else {
                            String::new()
                        },
                        mark: comment.unwrap_or_default().trim_end_matches("-->").trim().into(),
                        text: std::mem::take(&mut text),
                    });
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string())
                }
                _ => {}
            }
        }
        page
    }

    /// Those within the repository whose file or heading does not exist.
    pub fn broken_links(&self) -> Vec<String> {
        let leads_somewhere = |link: &str| {
            let (file, heading) = link.split_once('#').map_or((link, None), |(file, heading)| (file, Some(heading)));
            let path =
                if file.is_empty() { self.name.clone().into() } else { Path::new(&self.name).with_file_name(file) };
            let has = |heading| Page::read(path.to_str().unwrap()).anchors.iter().any(|anchor| anchor == heading);
            link.contains("://") || repository().join(&path).exists() && heading.is_none_or(has)
        };
        let broken = self.links.iter().filter(|link| !leads_somewhere(link));
        broken.map(|link| format!("{}: the link {link} leads nowhere", self.name)).collect()
    }
}

/// As GitHub makes it from a heading.
fn anchor(heading: &str) -> String {
    heading.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
}
