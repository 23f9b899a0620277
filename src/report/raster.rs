//! A plot as PNG, which every Word and LibreOffice shows. Its letters are built in, so no font need be installed.

use noto_sans_mono_bitmap::{FontWeight, RasterHeight, RasterizedChar, get_raster, get_raster_width};
use tiny_skia::{
    Color, FillRule, LineJoin, Paint, PathBuilder, Pixmap, PremultipliedColorU8, Rect, Stroke, StrokeDash, Transform,
};

use super::plot::{Colour, INK, Plot, Shape, Spot};

const SCALE: f32 = 2.0;
const LETTERS: RasterHeight = RasterHeight::Size24;

pub fn png(plot: &Plot) -> Option<Vec<u8>> {
    let mut picture = Pixmap::new((plot.width * SCALE) as u32, (plot.height * SCALE) as u32)?;
    picture.fill(Color::WHITE);
    for shape in &plot.shapes {
        // A shape without any extent has nothing to draw.
        let _ = draw(&mut picture, shape);
    }
    picture.encode_png().ok()
}

fn draw(picture: &mut Pixmap, shape: &Shape) -> Option<()> {
    let scale = Transform::from_scale(SCALE, SCALE);
    match shape {
        Shape::Area { from, to, colour } => {
            picture.fill_rect(Rect::from_ltrb(from.0, from.1, to.0, to.1)?, &paint(*colour), scale, None);
        }
        Shape::Line { points, colour, width, dashed } => {
            let (mut path, (first, rest)) = (PathBuilder::new(), points.split_first()?);
            path.move_to(first.0, first.1);
            rest.iter().for_each(|(x, y)| path.line_to(*x, *y));
            let dash = StrokeDash::new(vec![5.0, 3.0], 0.0).filter(|_| *dashed);
            let stroke = Stroke { width: *width, line_join: LineJoin::Bevel, dash, ..Stroke::default() };
            picture.stroke_path(&path.finish()?, &paint(*colour), &stroke, scale, None);
        }
        Shape::Dot { at: (x, y), colour } => {
            picture.fill_path(&PathBuilder::from_circle(*x, *y, 2.6)?, &paint(*colour), FillRule::Winding, scale, None);
        }
        Shape::Label { at, text, ends_there } => label(picture, *at, text, *ends_there)?,
    }
    Some(())
}

fn paint(colour: Colour) -> Paint<'static> {
    let ([_, red, green, blue], mut paint) = (colour.to_be_bytes(), Paint::default());
    paint.set_color_rgba8(red, green, blue, 255);
    paint
}

pub fn letter(sign: char) -> Option<RasterizedChar> {
    get_raster(sign, FontWeight::Regular, LETTERS)
}

/// Labels lie in the margins, so they are blended with white.
fn label(picture: &mut Pixmap, (x, y): Spot, text: &str, ends_there: bool) -> Option<()> {
    let (advance, row_length) = (get_raster_width(FontWeight::Regular, LETTERS), picture.width() as usize);
    let left = ((x * SCALE) as usize).saturating_sub(if ends_there { advance * text.chars().count() } else { 0 });
    let top = ((y * SCALE) as usize).saturating_sub(LETTERS.val() / 2);
    let pixels = picture.pixels_mut();
    for (position, sign) in text.chars().enumerate() {
        for (row, line) in letter(sign)?.rows().enumerate() {
            for (column, cover) in line.iter().enumerate().filter(|(_, cover)| **cover > 0) {
                let blend = |ink: u8| 255 - (u16::from(255 - ink) * u16::from(*cover) / 255) as u8;
                let [_, red, green, blue] = INK.to_be_bytes().map(blend);
                *pixels.get_mut((top + row) * row_length + left + position * advance + column)? =
                    PremultipliedColorU8::from_rgba(red, green, blue, 255)?;
            }
        }
    }
    Some(())
}
