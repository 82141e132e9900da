//! Drawing the dashboard. Every text goes through [`clean`] or [`wrap`], since most of it is other people's.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Padding, Paragraph, Widget};

use super::app::{App, Mode};
use super::board::{Item, Row, Tone};
use super::source::View;
use crate::overview::span;
use crate::text::{one_line, visible};

/// From this width the detail is beside the list rather than under it.
const WIDE: u16 = 110;
const SPINNER: [&str; 4] = ["◐ ", "◓ ", "◑ ", "◒ "];
/// Lines of each text of a row that is only glanced at: the most of these with which all the rows fit.
const GLANCE_LINES: [usize; 5] = [usize::MAX, 12, 6, 3, 2];
const NOTICE_LINES: usize = 5;

const KEYS: [(&str, &str); 9] = [
    ("1-9 Tab ← →", "change view"),
    ("j k ↓ ↑", "move, or scroll"),
    ("Space PgDn PgUp", "move by ten"),
    ("Enter", "open the item, and then the row under the cursor"),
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

/// Keeps the text's own line breaks.
fn wrap(text: &str, width: usize) -> Vec<String> {
    textwrap::wrap(&visible(text).replace('\t', "    "), width.max(1)).into_iter().map(Into::into).collect()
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
    let notice = notice(app, area.width.saturating_sub(2).into());
    let footer_height = u16::from(look.live) + notice.len() as u16;
    let [header, body, footer] =
        area.layout(&Layout::vertical([Constraint::Length(1), Constraint::Fill(1), Constraint::Length(footer_height)]));
    tabs(app, look, header, buffer);
    let count = app.items().len() as u16;
    match app.mode {
        Mode::Help => help(app, body, buffer),
        _ if count == 0 => list(app, look, body, buffer),
        Mode::Detail | Mode::Page if area.width < WIDE => detail(app, body, buffer),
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
    Paragraph::new([notice, vec![prompt(app)]].concat()).render(footer.inner(Margin::new(1, 0)), buffer);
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
        line.push_span(Span::styled(format!("{open}{}:{}", index + 1, view.name()), look));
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
    let mut block = panel(title, !matches!(app.mode, Mode::Detail | Mode::Page));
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
        let (badges, width) = (badges(item, look), usize::from(inner.width));
        let room = width.saturating_sub(badges.width() + 4).max(width / 2);
        let name = one_line(&item.name, if item.name.chars().count() > room { room.saturating_sub(1) } else { room });
        let name =
            if index == position { Line::from(vec!["▸ ".blue(), name.bold()]) } else { format!("  {name}").into() };
        spread(name, badges, row, buffer);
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
    let (Some(item), focused) = (app.item(), matches!(app.mode, Mode::Detail | Mode::Page)) else { return };
    let title = app.shown.opened.as_ref().unwrap_or(&item.name);
    let mut block = panel(format!(" {} ", clean(title.trim())).bold().into(), focused);
    let inner = block.inner(area);
    let height = usize::from(inner.height);
    // Rows that can be opened are read that way, and the others by opening the item.
    let whole = focused && app.row_ids().is_empty();
    let mut rows = Vec::new();
    for most in GLANCE_LINES {
        let sections = item.rows.chunk_by(|_, next| !next.heading);
        rows = sections.flat_map(|rows| section(rows, inner.width.into(), most)).collect();
        rows.first_mut().into_iter().for_each(|lines| drop(lines.drain(..usize::from(item.rows[0].heading))));
        if whole || rows.iter().map(Vec::len).sum::<usize>() <= height {
            break;
        }
    }
    let cursor = item.rows.iter().position(|row| row.id.is_some() && row.id == app.cursor);
    let cursor = cursor.filter(|_| matches!(app.mode, Mode::Detail)).map(|at| {
        let start: usize = rows[..at].iter().map(Vec::len).sum();
        start..start + rows[at].len()
    });
    let mut lines = rows.concat();
    let hidden = lines.len().saturating_sub(height);
    if let Some(cursor) = cursor.as_ref().filter(|_| app.follows) {
        app.scroll = app.scroll.max(cursor.end.saturating_sub(height)).min(cursor.start);
    }
    app.scroll = if focused { app.scroll.min(hidden) } else { 0 };
    if hidden > app.scroll {
        block = block.title_bottom(Line::from(format!(" {} more ↓ ", hidden - app.scroll)).right_aligned());
    }
    Paragraph::new(lines.split_off(app.scroll)).block(block).render(area, buffer);
    let margin = Rect { x: area.x + 1, width: 1, ..inner }.intersection(area);
    let marked =
        margin.rows().zip(app.scroll..).filter(|(_, line)| cursor.as_ref().is_some_and(|own| own.contains(line)));
    marked.for_each(|(row, _)| "▌".blue().render(row, buffer));
}

/// The lines of a heading and of each of its rows, in columns: age, label, text. A label that would leave the text too
/// little has a line of its own. A row that has `more` gets at `most` so many lines for each text.
fn section(rows: &[Row], width: usize, most: usize) -> Vec<Vec<Line<'static>>> {
    let ages = if rows.iter().any(|row| row.time.is_some()) { 5 } else { 0 };
    let labels =
        rows.iter().filter(|row| !row.label.is_empty()).map(|row| ages + Span::raw(clean(&row.label)).width() + 2);
    let (fitting, long): (Vec<_>, Vec<_>) = labels.partition(|&column| column <= width * 2 / 5);
    let column = fitting.iter().max().filter(|_| fitting.len() > long.len()).map_or(ages.max(2), |&column| column);
    let lines_of = |row: &Row| {
        if row.heading {
            return vec![Line::default(), clean(&row.text).bold().into()];
        }
        let age = row.time.map(|time| format!("{:>3}", span(time.elapsed()))).unwrap_or_default();
        let mut lead = Line::from(vec![format!("{age:ages$}").dim(), Span::styled(clean(&row.label), style(row.tone))]);
        let (indent, mut lines) = (if row.label.is_empty() { ages } else { column }, Vec::new());
        if !row.label.is_empty() && lead.width() >= indent {
            lines.push(std::mem::take(&mut lead));
        }
        for (index, text) in std::iter::once(&row.text).chain(&row.more).enumerate() {
            let mut wrapped = wrap(text, width.saturating_sub(indent + 1));
            if (row.id.is_some() || !row.more.is_empty()) && wrapped.len() > most {
                wrapped.truncate(most);
                wrapped[most - 1] += "…";
            }
            for part in wrapped {
                let mut line = std::mem::take(&mut lead);
                line.push_span(" ".repeat(indent.saturating_sub(line.width())));
                line.push_span(Span::styled(part, style(if index == 0 { Tone::Plain } else { Tone::Dim })));
                lines.push(line);
            }
        }
        lines
    };
    rows.iter().map(lines_of).collect()
}

fn help(app: &App, area: Rect, buffer: &mut Buffer) {
    let own = app.actions().map(|action| (action.key.to_string(), action.label.as_str()));
    let keys = KEYS.into_iter().map(|(key, meaning)| (key.to_owned(), meaning)).chain(own);
    let rows: Vec<_> = keys.map(|(key, meaning)| Row::new(key, Tone::Busy, meaning)).collect();
    let block = panel(" keys ".bold().into(), true);
    Paragraph::new(section(&rows, block.inner(area).width.into(), usize::MAX).concat())
        .block(block)
        .render(area, buffer);
}

fn notice(app: &App, width: usize) -> Vec<Line<'static>> {
    let (text, tone) = match &app.notice {
        Some(Ok(text)) => (text.clone(), Tone::Good),
        Some(Err(text)) => (format!("error: {text}"), Tone::Bad),
        None => return Vec::new(),
    };
    wrap(&text, width).into_iter().take(NOTICE_LINES).map(|line| Line::styled(line, style(tone))).collect()
}

fn prompt(app: &App) -> Line<'static> {
    let hint = |(key, meaning): (String, &str)| [clean(&key).bold(), format!(" {}  ", clean(meaning)).dim()];
    match &app.mode {
        Mode::Confirm(action, name) => {
            Line::from(clean(&format!("{} {}? y/n", action.label, name.trim())).yellow().bold())
        }
        Mode::Ask(action, answer) => {
            let question = format!("{}: ", clean(action.ask.as_deref().unwrap_or_default()));
            Line::from(vec![question.bold(), clean(answer).into(), "▏  ".into(), "Esc cancels".dim()])
        }
        mode => {
            let ways: &[_] = match mode {
                Mode::List if app.filter().is_some() => &[("/", "filter"), ("Enter", "open")],
                Mode::List => &[("Enter", "open")],
                Mode::Detail if !app.row_ids().is_empty() => &[("Enter", "read"), ("Esc", "back")],
                _ => &[("Esc", "back")],
            };
            let general =
                ways.iter().chain(&[("?", "help"), ("q", "quit")]).map(|&(key, meaning)| (key.into(), meaning));
            let own = app.actions().map(|action| (action.key.to_string(), action.label.as_str()));
            own.chain(general).flat_map(hint).collect()
        }
    }
}
