//! Reads as much CSS as it takes to tell whether text can be seen. It is no layout engine, and knows the usual tricks.

use std::collections::HashMap;

use regex::regex;

/// These limits keep the work for one element constant, however long the style sheet is.
const MAX_RULES_PER_NAME: usize = 32;
const MAX_NAMES_PER_SELECTOR: usize = 8;
const PIXELS_PER_EM: f32 = 16.0;
const MIN_READABLE_PIXELS: f32 = 3.0;
const MIN_OPACITY: f32 = 0.1;
/// Text that is moved this far to the left or to the top is off the screen.
const OFF_SCREEN_PIXELS: f32 = -500.0;
/// Two colours look the same if no channel differs by more than this.
const SAME_COLOR_DISTANCE: u8 = 12;
const BLACK: Color = Color::Rgb([0; 3]);
const WHITE: Color = Color::Rgb([255; 3]);

/// How an element looks, with what it inherits from those around it.
#[derive(Clone, Copy)]
pub struct Appearance {
    /// Nothing inside the element can undo this.
    is_removed: bool,
    is_invisible: bool,
    font_pixels: f32,
    color: Color,
    background: Color,
}

impl Default for Appearance {
    fn default() -> Self {
        Self {
            is_removed: false,
            is_invisible: false,
            font_pixels: PIXELS_PER_EM,
            color: BLACK,
            background: WHITE,
        }
    }
}

impl Appearance {
    /// Returns the appearance of a child that has `style`.
    pub fn of_child(self, style: &Style) -> Self {
        let is_collapsed = style.has_no_size == Some(true) && style.clips == Some(true);
        let removals = [style.is_undisplayed, style.is_faded, style.is_off_screen];
        let background = style.background.filter(|color| *color != Color::Clear);
        Self {
            is_removed: self.is_removed || is_collapsed || removals.contains(&Some(true)),
            is_invisible: style.is_invisible.unwrap_or(self.is_invisible),
            font_pixels: match style.font_size {
                Some(Length::Pixels(pixels)) => pixels,
                Some(Length::Times(factor)) => self.font_pixels * factor,
                None => self.font_pixels,
            },
            color: style.color.unwrap_or(self.color),
            background: background.unwrap_or(self.background),
        }
    }

    pub fn is_displayed(self) -> bool {
        !self.is_removed && !self.is_invisible
    }

    pub fn shows_text(self) -> bool {
        self.is_displayed()
            && self.font_pixels >= MIN_READABLE_PIXELS
            && !self.color.vanishes_on(self.background)
    }
}

/// What is declared for one element. A field is `None` if nothing is.
#[derive(Clone, Copy, Default)]
pub struct Style {
    is_undisplayed: Option<bool>,
    is_invisible: Option<bool>,
    is_faded: Option<bool>,
    is_off_screen: Option<bool>,
    has_no_size: Option<bool>,
    clips: Option<bool>,
    font_size: Option<Length>,
    color: Option<Color>,
    background: Option<Color>,
}

impl Style {
    /// Parses declarations such as `color: red; display: none`.
    pub fn parse(declarations: &str) -> Self {
        let mut style = Self::default();
        for declaration in without_comments(declarations).split(';') {
            if let Some((property, value)) = declaration.split_once(':') {
                style.declare(property.trim(), value);
            }
        }
        style
    }

    pub fn declare(&mut self, property: &str, value: &str) {
        let value = value.split('!').next().unwrap_or_default();
        let value = value.trim().to_lowercase();
        let pixels = Length::parse(&value).map(Length::pixels);
        match property.to_lowercase().as_str() {
            "display" => self.is_undisplayed = Some(value == "none"),
            "visibility" => self.is_invisible = Some(value == "hidden" || value == "collapse"),
            "opacity" => self.is_faded = Some(is_nearly_clear(&value)),
            "left" | "top" | "margin-left" | "margin-top" | "text-indent"
                if pixels.is_some_and(|pixels| pixels <= OFF_SCREEN_PIXELS) =>
            {
                self.is_off_screen = Some(true);
            }
            "height" | "max-height" | "width" | "max-width"
                if pixels.is_some_and(|pixels| pixels <= 1.0) =>
            {
                self.has_no_size = Some(true);
            }
            "overflow" | "overflow-x" | "overflow-y" => {
                self.clips = Some(value == "hidden" || value == "clip");
            }
            "font-size" if value == "inherit" => self.font_size = None,
            // A keyword, such as `small`, names a size that can be read.
            "font-size" => {
                self.font_size = Length::parse(&value).or(Some(Length::Pixels(PIXELS_PER_EM)));
            }
            "font" => {
                let mut words = value.split([' ', '/']);
                self.font_size = words.find_map(Length::parse).or(self.font_size);
            }
            "color" => self.color = Color::parse(&value),
            "background" | "background-color" => self.background = Color::parse(&value),
            "background-image" if value != "none" => self.background = Some(Color::Unknown),
            _ => {}
        }
    }

    /// Returns this style with `later` on top of it.
    pub fn then(self, later: &Self) -> Self {
        Self {
            is_undisplayed: later.is_undisplayed.or(self.is_undisplayed),
            is_invisible: later.is_invisible.or(self.is_invisible),
            is_faded: later.is_faded.or(self.is_faded),
            is_off_screen: later.is_off_screen.or(self.is_off_screen),
            has_no_size: later.has_no_size.or(self.has_no_size),
            clips: later.clips.or(self.clips),
            font_size: later.font_size.or(self.font_size),
            color: later.color.or(self.color),
            background: later.background.or(self.background),
        }
    }
}

/// The rules of a document's `<style>` elements. A selector is a list of names, such as `p`, `.note` and `#top`.
#[derive(Default)]
pub struct StyleSheet {
    /// Each rule is filed under the last name of its selector.
    rules: HashMap<String, Vec<Rule>>,
}

struct Rule {
    own_names: Vec<String>,
    outer_names: Vec<String>,
    style: Style,
}

impl StyleSheet {
    /// Rules inside `@media` and its like are skipped, because they hold only on some screens.
    pub fn add(&mut self, css: &str) {
        let css = without_comments(css).replace("<!--", "").replace("-->", "");
        let mut depth = 0_usize;
        let mut selectors = "";
        for piece in css.split_inclusive(['{', '}']) {
            if let Some(before) = piece.strip_suffix('{') {
                if depth == 0 {
                    // A statement such as `@import` may come before the selectors.
                    selectors = before.rsplit(';').next().unwrap_or_default().trim();
                }
                depth += 1;
                continue;
            }
            if depth == 1 && !selectors.starts_with('@') {
                let style = Style::parse(piece.trim_end_matches('}'));
                for selector in selectors.split(',') {
                    self.add_rule(selector.trim(), style);
                }
            }
            depth = depth.saturating_sub(1);
        }
    }

    /// A selector with more than names in it, such as `a:hover`, is skipped.
    fn add_rule(&mut self, selector: &str, style: Style) {
        if !regex!(r"^[\w\s.#>-]+$").is_match(selector) {
            return;
        }
        let selector = selector.to_lowercase().replace('>', " ");
        let (outer, own) = selector
            .rsplit_once(char::is_whitespace)
            .unwrap_or(("", &selector));
        let [outer_names, own_names] = [outer, own].map(|part| {
            let names = regex!(r"[.#]?[\w-]+").find_iter(part);
            Vec::from_iter(names.map(|name| name.as_str().to_owned()))
        });
        let Some(last_name) = own_names.last() else {
            return;
        };
        let rules = self.rules.entry(last_name.clone()).or_default();
        let is_short = own_names.len() + outer_names.len() <= MAX_NAMES_PER_SELECTOR;
        if is_short && rules.len() < MAX_RULES_PER_NAME {
            rules.push(Rule {
                own_names,
                outer_names,
                style,
            });
        }
    }

    /// Returns the style of an element with these `names`, of which a later one outranks an earlier one. `is_inside`
    /// says whether an element around it has a name.
    pub fn style_of(&self, names: &[String], is_inside: impl Fn(&str) -> bool) -> Style {
        let rules = names.iter().filter_map(|name| self.rules.get(name));
        rules
            .flatten()
            .filter(|rule| rule.own_names.iter().all(|name| names.contains(name)))
            .filter(|rule| rule.outer_names.iter().all(|name| is_inside(name)))
            .fold(Style::default(), |style, rule| style.then(&rule.style))
    }
}

#[derive(Clone, Copy)]
enum Length {
    Pixels(f32),
    /// A multiple of the parent's.
    Times(f32),
}

impl Length {
    fn parse(value: &str) -> Option<Self> {
        let number = value.trim_end_matches(|c: char| c.is_ascii_alphabetic() || c == '%');
        let unit = &value[number.len()..];
        let number: f32 = number.parse().ok()?;
        match unit {
            "" | "px" => Some(Self::Pixels(number)),
            "pt" => Some(Self::Pixels(number * 4.0 / 3.0)),
            "rem" => Some(Self::Pixels(number * PIXELS_PER_EM)),
            "em" => Some(Self::Times(number)),
            "%" => Some(Self::Times(number / 100.0)),
            _ => (number == 0.0).then_some(Self::Pixels(0.0)),
        }
    }

    fn pixels(self) -> f32 {
        match self {
            Self::Pixels(pixels) => pixels,
            Self::Times(factor) => factor * PIXELS_PER_EM,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Color {
    Rgb([u8; 3]),
    Clear,
    /// A picture, or a colour that is not read. Text in it or on it counts as visible.
    Unknown,
}

impl Color {
    /// Returns `None` for a value that leaves the colour to the parent.
    fn parse(value: &str) -> Option<Self> {
        Some(match value {
            "" | "inherit" | "none" | "unset" => return None,
            "transparent" => Self::Clear,
            "white" => WHITE,
            "black" => BLACK,
            _ => Self::parse_hex(value)
                .or_else(|| Self::parse_function(value))
                .unwrap_or(Self::Unknown),
        })
    }

    fn parse_hex(value: &str) -> Option<Self> {
        let mut digits = value.strip_prefix('#')?.to_owned();
        if digits.len() <= 4 {
            digits = digits.chars().flat_map(|digit| [digit; 2]).collect();
        }
        match hex::decode(digits).ok()?[..] {
            [_, _, _, alpha] if f32::from(alpha) / 255.0 < MIN_OPACITY => Some(Self::Clear),
            [red, green, blue] | [red, green, blue, _] => Some(Self::Rgb([red, green, blue])),
            _ => None,
        }
    }

    fn parse_function(value: &str) -> Option<Self> {
        let arguments = value.strip_prefix("rgba(").or(value.strip_prefix("rgb("))?;
        let mut numbers = arguments
            .split([',', ' ', '/', ')'])
            .filter(|number| !number.is_empty());
        let mut channel = || numbers.next()?.parse::<u8>().ok();
        let channels = [channel()?, channel()?, channel()?];
        if numbers.next().is_some_and(is_nearly_clear) {
            return Some(Self::Clear);
        }
        Some(Self::Rgb(channels))
    }

    fn vanishes_on(self, background: Self) -> bool {
        match (self, background) {
            (Self::Clear, _) => true,
            (Self::Rgb(text), Self::Rgb(behind)) => {
                let mut channels = text.into_iter().zip(behind);
                channels.all(|(a, b)| a.abs_diff(b) <= SAME_COLOR_DISTANCE)
            }
            (Self::Unknown, _) | (_, Self::Unknown | Self::Clear) => false,
        }
    }
}

fn is_nearly_clear(opacity: &str) -> bool {
    match Length::parse(opacity) {
        Some(Length::Pixels(share) | Length::Times(share)) => share < MIN_OPACITY,
        None => false,
    }
}

fn without_comments(css: &str) -> String {
    regex!(r"(?s)/\*.*?(?:\*/|$)")
        .replace_all(css, "")
        .into_owned()
}
