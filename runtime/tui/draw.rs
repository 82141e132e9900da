//! Drawing the dashboard. Every text goes through [`clean`], since most of it is other people's.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Padding, Paragraph, Widget};

use super::app::{App, Mode};
use super::board::{Item, Row, Tone};
use super::source::View;
use crate::overview::span;
use crate::text::one_line;

/// From this width the detail is beside the list rather than under it.
const WIDE: u16 = 110;
const SPINNER: [&str; 4] = ["◐ ", "◓ ", "◑ ", "◒ "];
/// Lines of each text, while the item is only glanced at.
const GLANCE_LINES: usize = 2;

const KEYS: [(&str, &str); 9] = [
    ("1-9 Tab ← →", "change view"),
    ("j k ↓ ↑", "move, or scroll"),
    ("Space PgDn PgUp", "move by ten"),
    ("Enter", "read the selected item in full"),
    ("Esc", "go back, or cancel"),
    ("/", "next filter"),
    ("r", "refresh now"),
    ("?", "this help"),
    ("q", "quit"),
];

pub struct Look {
    pub project: String,
    pub colour: bool,
    /// Counts up while something is busy. None for no motion.
    pub frame: Option<usize>,
    /// False for a snapshot, which has no keys.
    pub live: bool,
}

fn clean(text: &str) -> String {
    one_line(text, 2000)
}

fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Dim => Style::new().dim(),
        Tone::Good => Style::new().green(),
        Tone::Busy => Style::new().cyan(),
        Tone::Warn => Style::new().yellow(),
        Tone::Bad => Style::new().red(),
    }
}

fn panel(title: Line<'static>, focused: bool) -> Block<'static> {
    let border = if focused { Style::new().blue() } else { Style::new().dim() };
    let title = title.patch_style(Style::reset());
    Block::bordered().border_type(BorderType::Rounded).border_style(border).padding(Padding::horizontal(1)).title(title)
}

/// Draws `left`, and `right` at the other end. What does not fit is lost from the end of `right`.
fn spread(left: Line<'_>, right: Line<'_>, area: Rect, buffer: &mut Buffer) {
    let room = area.width.saturating_sub(left.width() as u16 + 2).min(right.width() as u16);
    left.render(area, buffer);
    right.render(Rect { x: area.right() - room, width: room, ..area }, buffer);
}

pub fn draw(app: &mut App, look: &Look, area: Rect, buffer: &mut Buffer) {
    let footer_height = u16::from(look.live) + u16::from(app.notice.is_some());
    let [header, body, footer] =
        area.layout(&Layout::vertical([Constraint::Length(1), Constraint::Fill(1), Constraint::Length(footer_height)]));
    tabs(app, look, header, buffer);
    let count = app.items().len() as u16;
    match app.mode {
        Mode::Help => help(app, body, buffer),
        _ if count == 0 => list(app, look, body, buffer),
        Mode::Detail if area.width < WIDE => detail(app, body, buffer),
        _ => {
            let layout = match area.width >= WIDE {
                true => Layout::horizontal([Constraint::Length((area.width / 3).clamp(46, 60)), Constraint::Fill(1)]),
                false => Layout::vertical([Constraint::Length(count.min(body.height / 3) + 2), Constraint::Fill(1)]),
            };
            let [first, second] = body.layout(&layout);
            list(app, look, first, buffer);
            detail(app, second, buffer);
        }
    }
    prompt(app, footer.inner(Margin::new(1, 0)), buffer);
    if !look.colour {
        buffer.content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
    }
}

fn tabs(app: &App, look: &Look, area: Rect, buffer: &mut Buffer) {
    let mut line = Line::from(" kibitz ".bold());
    for (index, view) in app.shown.views.iter().enumerate() {
        let (open, close, look) =
            if *view == app.view { ("[", "]", Style::new().blue().bold()) } else { (" ", " ", Style::new()) };
        let stuck =
            (*view == View::Pairs && app.shown.stuck > 0).then(|| format!(" ({}!)", app.shown.stuck).red().bold());
        line.push_span(Span::styled(format!("{open}{} {}", index + 1, view.name()), look));
        line.extend(stuck.into_iter().chain([Span::styled(close, look)]));
    }
    spread(line, format!("{} ", clean(&look.project)).dim().into(), area, buffer);
}

fn list(app: &App, look: &Look, area: Rect, buffer: &mut Buffer) {
    let (items, position) = (app.items(), app.position().unwrap_or(0));
    let mut title = Line::from(format!(" {} ", app.view.name()).bold());
    title.extend(
        app.filter().filter(|_| app.shown.view == app.view).map(|filter| Span::raw(format!("· {} ", clean(filter)))),
    );
    let mut block = panel(title, !matches!(app.mode, Mode::Detail));
    let inner = block.inner(area);
    if items.len() > inner.height.into() {
        block = block.title_bottom(Line::from(format!(" {} of {} ", position + 1, items.len())).right_aligned());
    }
    block.render(area, buffer);
    if items.is_empty() && app.shown.view == app.view {
        let text = clean(if app.shown.board.items.is_empty() { &app.shown.board.empty } else { "None." });
        let lines = textwrap::wrap(&text, usize::from(inner.width));
        Paragraph::new(lines.into_iter().map(Line::from).collect::<Vec<_>>()).render(inner, buffer);
    }
    let first = (position + 1).saturating_sub(inner.height.into());
    for ((index, item), row) in items.into_iter().enumerate().skip(first).zip(inner.rows()) {
        let name = one_line(&item.name, usize::from(inner.width / 2));
        let name =
            if index == position { Line::from(vec!["▸ ".blue(), name.bold()]) } else { format!("  {name}").into() };
        spread(name, badges(item, look), row, buffer);
    }
}

fn badges(item: &Item, look: &Look) -> Line<'static> {
    let mut line = Line::default();
    for (index, badge) in item.badges.iter().enumerate() {
        line.extend((index > 0).then(|| " · ".dim()));
        let spinner =
            look.frame.filter(|_| badge.tone == Tone::Busy).map_or("", |frame| SPINNER[frame % SPINNER.len()]);
        line.push_span(Span::styled(format!("{spinner}{}", clean(&badge.text)), style(badge.tone)));
    }
    line
}

fn detail(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let (Some(item), focused) = (app.item(), matches!(app.mode, Mode::Detail)) else { return };
    let mut block = panel(format!(" {} ", clean(item.name.trim())).bold().into(), focused);
    let inner = block.inner(area);
    let sections = item.rows.chunk_by(|_, next| !next.heading);
    let mut lines: Vec<_> = sections.flat_map(|rows| section(rows, inner.width.into(), focused)).collect();
    lines.drain(..usize::from(item.rows.first().is_some_and(|row| row.heading)));
    let hidden = lines.len().saturating_sub(inner.height.into());
    app.scroll = if focused { app.scroll.min(hidden) } else { 0 };
    if hidden > app.scroll {
        block = block.title_bottom(Line::from(format!(" {} more ↓ ", hidden - app.scroll)).right_aligned());
    }
    Paragraph::new(lines.split_off(app.scroll)).block(block).render(area, buffer);
}

/// A heading and its rows, in columns: age, label, text. Where that leaves the text too little, it goes underneath.
fn section(rows: &[Row], width: usize, whole: bool) -> Vec<Line<'static>> {
    let ages = if rows.iter().any(|row| row.time.is_some()) { 5 } else { 0 };
    let labels = rows.iter().map(|row| Span::raw(clean(&row.label)).width() + 2).max().unwrap_or(0);
    let stacked = ages + labels > width * 2 / 5;
    let mut lines = Vec::new();
    for row in rows {
        if row.heading {
            lines.extend([Line::default(), clean(&row.text).bold().into()]);
            continue;
        }
        let age = row.time.map(|time| format!("{:>3}", span(time.elapsed()))).unwrap_or_default();
        let mut lead = Line::from(vec![format!("{age:ages$}").dim(), Span::styled(clean(&row.label), style(row.tone))]);
        let indent = match (row.label.is_empty(), stacked) {
            (true, _) => ages,
            (_, true) => ages.max(2),
            (_, false) => ages + labels,
        };
        if lead.width() > indent {
            lines.push(std::mem::take(&mut lead));
        }
        for (index, text) in std::iter::once(&row.text).chain(&row.more).enumerate() {
            let (text, room) = (clean(text), width.saturating_sub(indent + 1).max(1));
            let mut wrapped = textwrap::wrap(&text, room);
            if !whole && !row.more.is_empty() && wrapped.len() > GLANCE_LINES {
                wrapped.truncate(GLANCE_LINES);
                wrapped[GLANCE_LINES - 1] += "…";
            }
            for part in wrapped {
                let mut line = std::mem::take(&mut lead);
                line.push_span(" ".repeat(indent - line.width()));
                line.push_span(Span::styled(
                    part.into_owned(),
                    style(if index == 0 { Tone::Plain } else { Tone::Dim }),
                ));
                lines.push(line);
            }
        }
    }
    lines
}

fn help(app: &App, area: Rect, buffer: &mut Buffer) {
    let own = app.actions().map(|action| (action.key.to_string(), action.label.as_str()));
    let keys = KEYS.into_iter().map(|(key, meaning)| (key.to_owned(), meaning)).chain(own);
    let rows: Vec<_> = keys.map(|(key, meaning)| Row::new(key, Tone::Busy, meaning)).collect();
    let block = panel(" keys ".bold().into(), true);
    Paragraph::new(section(&rows, block.inner(area).width.into(), true)).block(block).render(area, buffer);
}

fn prompt(app: &App, area: Rect, buffer: &mut Buffer) {
    let hint = |(key, meaning): (String, &str)| [clean(&key).bold(), format!(" {}  ", clean(meaning)).dim()];
    let line = match &app.mode {
        Mode::Confirm(action, name) => {
            Line::from(clean(&format!("{} {}? y/n", action.label, name.trim())).yellow().bold())
        }
        Mode::Ask(action, answer) => {
            let question = format!("{}: ", clean(action.ask.as_deref().unwrap_or_default()));
            Line::from(vec![question.bold(), clean(answer).into(), "▏  ".into(), "Esc cancels".dim()])
        }
        mode => {
            let way = if matches!(mode, Mode::List) { ("Enter", "open") } else { ("Esc", "back") };
            let filter = app.filter().map(|_| ("/", "filter"));
            let general = filter
                .into_iter()
                .chain([way, ("?", "help"), ("q", "quit")])
                .map(|(key, meaning)| (key.into(), meaning));
            app.actions()
                .map(|action| (action.key.to_string(), action.label.as_str()))
                .chain(general)
                .flat_map(hint)
                .collect()
        }
    };
    let notice = app.notice.iter().map(|notice| match notice {
        Ok(text) => Line::from(clean(text).green()),
        Err(text) => Line::from(format!("error: {}", clean(text)).red()),
    });
    Paragraph::new(notice.chain([line]).collect::<Vec<_>>()).render(area, buffer);
}
