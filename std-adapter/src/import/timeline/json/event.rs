//! Parses one event of a Chrome trace without copying it.

use ascprof_core::time::Nanos;
use jiter::{Jiter, JiterError, JiterErrorType, JiterResult, JsonErrorType, Peek};

use super::JsonToken;

/// The members of an event.
#[derive(Debug, Default)]
pub(crate) struct JsonEvent<'a> {
    /// The letter of `ph`, or 0 if it is absent.
    pub phase: u8,
    pub name: JsonToken<'a>,
    pub category: JsonToken<'a>,
    pub process_id: JsonToken<'a>,
    pub thread_id: JsonToken<'a>,
    pub flow_id: JsonToken<'a>,
    /// 0 for a metadata event.
    pub time: Nanos,
    /// 0 if `dur` is absent.
    pub duration_ns: i64,
    /// The key and the value of each argument.
    pub args: Vec<[JsonToken<'a>; 2]>,
}

/// The result of [`JsonEvent::parse`] for valid JSON.
pub(super) struct ParsedObject {
    pub length: usize,
    /// Whether the object has a phase and valid times.
    pub is_event: bool,
}

impl<'a> JsonEvent<'a> {
    /// Returns the argument `key`, which is empty if it is absent.
    #[inline]
    pub fn get_arg(&self, key: &str) -> JsonToken<'a> {
        let arg = self.args.iter().find(|[arg_key, _]| arg_key.as_bytes() == key.as_bytes());
        arg.map(|&[_, value]| value).unwrap_or_default()
    }

    #[inline]
    pub fn end_time(&self) -> Nanos {
        self.time.saturating_add(self.duration_ns.max(0))
    }

    /// Replaces `self` with the object at the start of `text`.
    pub(super) fn parse(&mut self, text: &'a [u8]) -> JiterResult<ParsedObject> {
        let mut args = std::mem::take(&mut self.args);
        args.clear();
        *self = Self { args, ..Self::default() };
        let mut time = JsonToken::default();
        let mut duration = JsonToken::default();
        let mut parser = Jiter::new(text).with_allow_inf_nan();
        let mut next_key = parser.next_object_bytes()?;
        while let Some(key) = next_key {
            match key {
                b"ph" => self.phase = *read_token(&mut parser)?.as_bytes().first().unwrap_or(&0),
                b"name" => self.name = read_token(&mut parser)?,
                b"cat" => self.category = read_token(&mut parser)?,
                b"pid" => self.process_id = read_token(&mut parser)?,
                b"tid" => self.thread_id = read_token(&mut parser)?,
                b"id" => self.flow_id = read_token(&mut parser)?,
                b"ts" => time = read_token(&mut parser)?,
                b"dur" => duration = read_token(&mut parser)?,
                b"args" => self.parse_args(&mut parser, text)?,
                _ => parser.next_skip()?,
            }
            next_key = parser.next_key_bytes()?;
        }
        let is_event = match self.phase {
            0 => false,
            b'M' => true,
            _ => self.set_times(time, duration).is_some(),
        };
        Ok(ParsedObject { length: parser.current_index(), is_event })
    }

    #[inline]
    fn set_times(&mut self, time: JsonToken<'_>, duration: JsonToken<'_>) -> Option<()> {
        self.time = Nanos(time.parse_microseconds()?);
        if duration.is_present() {
            self.duration_ns = duration.parse_microseconds()?;
        }
        Some(())
    }

    /// `text` is the input of `parser`.
    #[inline]
    fn parse_args(&mut self, parser: &mut Jiter<'a>, text: &'a [u8]) -> JiterResult<()> {
        if parser.peek()? != Peek::Object {
            return parser.next_skip();
        }
        let mut next_key = parser.next_object_bytes()?;
        while let Some(key) = next_key {
            // `key` is a part of `text`, but it borrows the parser and lacks its quotes.
            let offset = key.as_ptr().addr() - text.as_ptr().addr();
            let key = JsonToken(&text[offset - 1..offset + key.len() + 1]);
            self.args.push([key, read_token(parser)?]);
            next_key = parser.next_key_bytes()?;
        }
        Ok(())
    }
}

#[inline]
fn read_token<'a>(parser: &mut Jiter<'a>) -> JiterResult<JsonToken<'a>> {
    let peek = parser.peek()?;
    let start_offset = parser.current_index();
    parser.known_skip(peek)?;
    Ok(JsonToken(parser.slice_to_current(start_offset)))
}

/// Whether more input could make the text that caused `error` valid.
pub(super) fn is_end_of_input(error: &JiterError) -> bool {
    use JsonErrorType::*;
    matches!(
        error.error_type,
        JiterErrorType::JsonError(
            EofWhileParsingList
                | EofWhileParsingObject
                | EofWhileParsingString
                | EofWhileParsingValue
        )
    )
}
