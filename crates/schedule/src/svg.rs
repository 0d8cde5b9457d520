//! Drawing the diagram.

use std::fmt;

use html_escape::encode_text;

use crate::diagram::Diagram;

const BOX_HEIGHT: usize = 28;
const ROW_HEIGHT: usize = 40;
const TITLE_HEIGHT: usize = 28;
const GAP: usize = 170;
const LEAST_WIDTH: usize = 130;
/// Generous, since the font is the reader's.
const CHARACTER_WIDTH: usize = 8;

pub(crate) fn draw(diagram: &Diagram, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let columns = &diagram.columns;
    let widths = columns.each_ref().map(|labels| {
        let widths = labels.iter().map(|it| width_of(it));
        widths.fold(LEAST_WIDTH, usize::max)
    });
    let lefts = [1, 1 + widths[0] + GAP, 1 + widths[0] + widths[1] + 2 * GAP];
    let span = ROW_HEIGHT * columns.iter().map(Vec::len).max().unwrap_or(0);
    // Each column is spread over the whole height.
    let middle =
        |column: usize, at: usize| TITLE_HEIGHT + span * (2 * at + 1) / (2 * columns[column].len());
    let (width, height) = (lefts[2] + widths[2] + 1, TITLE_HEIGHT + span);
    writeln!(
        f,
        r#"<svg role="img" aria-label="Who sends what to whom" width="{width}" height="{height}" viewBox="0 0 {width} {height}">
<marker id="head" markerWidth="8" markerHeight="8" refX="8" refY="4" orient="auto"><path d="M0 0L8 4L0 8z"/></marker>"#
    )?;
    for it in &diagram.arrows {
        // An application may get an event both ways, and one line must not hide the other.
        let (class, shift) = if it.is_queued {
            ("arrow queued", 4)
        } else {
            ("arrow", 0)
        };
        let (x, y) = (
            lefts[it.column] + widths[it.column],
            middle(it.column, it.from) + shift,
        );
        let (bend, end, to) = (x + GAP / 2, x + GAP, middle(it.column + 1, it.to) + shift);
        writeln!(
            f,
            r#"<path class="{class}" d="M{x} {y}C{bend} {y} {bend} {to} {end} {to}"/>"#
        )?;
    }
    for (column, title) in diagram.titles().into_iter().enumerate() {
        let (left, width) = (lefts[column], widths[column]);
        let (class, radius) = if column == 1 {
            ("middle", 14)
        } else {
            ("side", 3)
        };
        let x = left + width / 2;
        writeln!(f, r#"<text class="title" x="{x}" y="12">{title}</text>"#)?;
        for (at, label) in columns[column].iter().enumerate() {
            let (y, label) = (middle(column, at), encode_text(label));
            let top = y - BOX_HEIGHT / 2;
            writeln!(
                f,
                r#"<rect class="{class}" x="{left}" y="{top}" width="{width}" height="{BOX_HEIGHT}" rx="{radius}"/><text x="{x}" y="{y}">{label}</text>"#
            )?;
        }
    }
    writeln!(f, "</svg>")
}

fn width_of(label: &str) -> usize {
    let cells = label.chars().map(|c| if c.len_utf8() > 2 { 2 } else { 1 });
    24 + CHARACTER_WIDTH * cells.sum::<usize>()
}
