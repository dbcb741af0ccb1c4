//! Draws the rows of one sheet.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Wrap};

use super::rule;
use crate::model::names::shortened;
use crate::tui::app::Place;
use crate::tui::sheet::{Column, Row, Sheet, Width};

pub fn draw(
    frame: &mut Frame,
    area: Rect,
    sheet: &Sheet,
    rows: &[&Row],
    place: &mut Place,
    side: usize,
) {
    let block = rule().title(format!("{} ", sheet.title).bold().not_dim());
    let inner = block.inner(area);
    frame.render_widget(block, area);
    if rows.is_empty() {
        let text =
            if sheet.rows.is_empty() { sheet.absence } else { "Nothing matches the filter." };
        return frame.render_widget(Paragraph::new(text).wrap(Wrap { trim: true }), inner);
    }

    let fits = |(_, column): &(usize, &Column)| column.needs <= area.width;
    let columns: Vec<_> = sheet.form.columns.iter().enumerate().filter(fits).collect();
    let widths = columns.iter().map(|(_, column)| match column.width {
        Width::Figure(width) => Constraint::Length(width),
        Width::Text(shares) => Constraint::Fill(shares),
    });
    let slots = Layout::horizontal(widths).spacing(1).split(inner);
    let mut draw_line = |line: Rect, style: Style, cell_of: &dyn Fn(usize) -> Span<'static>| {
        for (&(index, column), slot) in columns.iter().zip(&*slots) {
            let Span { content, style } = cell_of(index);
            let text = Line::from(Span::styled(shortened(&content, slot.width.into()), style));
            let is_figure = matches!(column.width, Width::Figure(_));
            frame.render_widget(
                if is_figure { text.right_aligned() } else { text },
                Rect { x: slot.x, width: slot.width, ..line },
            );
        }
        frame.buffer_mut().set_style(line, style);
    };

    let mut lines = inner.rows();
    let Some(heading) = lines.next() else { return };
    let sorted = sheet.form.sorted_column(place.sort);
    draw_line(heading, Style::new(), &|index| match sheet.form.columns[index].title {
        title if index == sorted => format!("▾{title}").bold(),
        title => title.dim(),
    });
    let cursor = &mut place.cursors[side];
    let chosen = cursor.index(rows);
    cursor.reveal(chosen, rows.len(), usize::from(inner.height) - 1);
    for ((at, row), line) in rows.iter().enumerate().skip(cursor.offset).zip(lines) {
        let is_chosen = at == chosen && side == place.side;
        let style = if is_chosen { Style::reset().reversed() } else { Style::new() };
        let cells = &row.cells;
        draw_line(line, style, &|index| {
            Span::styled(cells[index].text.clone(), cells[index].style)
        });
    }
}
