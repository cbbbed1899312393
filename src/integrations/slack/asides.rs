//! Tells what people in an agent's thread say to each other from what they say to the agent.
//!
//! A mention of the app always reaches the agent. These rules are only for the replies that have none.

use std::collections::BTreeSet;

use regex::regex;

use super::events::Message;
use super::markup;

/// Returns the people whom `text` speaks to. A name inside a sentence, as in "ask @Ann to review it", is only spoken of.
pub fn addressees(text: &str) -> Vec<&str> {
    // The names open the message, perhaps after a greeting. Or they close it, after a comma, "cc" or a question to "you".
    let opening = regex!(
        r"(?i)\A\s*(?:(?:hey|hi|hello|thanks|thank you|thx|cc|fyi|ping|ok|yes|no)\b[\s,:!]*)?((?:<(?:@|!subteam\^)[^<>]+>(?:[\s,:]|\band\b)*)+)"
    );
    let closing = regex!(
        r"(?i)(?:,|\bcc:?|\bwdyt|\bthoughts|\ba look|\bth(?:is|at)|\bplease|\byou (?:think|agree)|\?)\s*((?:<(?:@|!subteam\^)[^<>]+>[\s,]*)+)\??\s*\z"
    );
    if let Some(found) = opening.captures(text) {
        let (whole, [names]) = found.extract();
        // "@Ann's patch broke it" and "@Ann said so" are about her.
        let is_subject = regex!(
            r"\A(?:['’]s|is right|is correct|said|says|suggested|wrote|thinks|wants|asked)\b"
        );
        if !is_subject.is_match(&text[whole.len()..]) {
            return markup::mentioned(names);
        }
    }
    match closing.captures(text) {
        Some(found) => markup::mentioned(found.extract::<1>().1[0]),
        None => Vec::new(),
    }
}

/// Whether `text` is nothing but people's names.
pub fn is_only_names(text: &str) -> bool {
    regex!(r"\A(?:<@[^<>]+>|and|[\s,.])+\z").is_match(text)
}

/// Whether a message by `author` continues an exchange between people that began since the agent last took part.
pub fn continues_aside(earlier: &[Message], author: &str, app_user: &str) -> bool {
    let mut exchange = Exchange::default();
    for message in earlier {
        let Some(user) = &message.user else { continue };
        let spoken_to = addressees(&message.text);
        if user == app_user || markup::mentions(&message.text, app_user) {
            exchange = Exchange::default();
        } else if !spoken_to.is_empty() || exchange.includes(user) {
            exchange.spoken_to.extend(spoken_to);
            exchange.last_speaker = Some(user);
        } else {
            exchange.last_speaker = None;
        }
    }
    exchange.includes(author)
}

#[derive(Default)]
struct Exchange<'a> {
    spoken_to: BTreeSet<&'a str>,
    /// Who wrote the last message, if that was a part of the exchange.
    last_speaker: Option<&'a str>,
}

impl Exchange<'_> {
    /// Someone who has only called a colleague in may go on talking to the agent, until the colleague answers.
    fn includes(&self, author: &str) -> bool {
        self.spoken_to.contains(author) || self.last_speaker.is_some_and(|last| last != author)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_opens_or_closes_a_message_is_spoken_to() {
        for text in [
            "<@U2> is this right?",
            "<@U2> can you look?",
            "Hey <@U2|ann>, look",
            "what do you think <@U2>?",
            "Is it 8081, <@U2>?",
            "Odd. cc <@U2>",
            "can you take a look <@U2>?",
        ] {
            assert_eq!(addressees(text), ["U2"], "{text}");
        }
        for text in [
            "ask <@U2> to review it",
            "assign it to <@U2>",
            "can you credit <@U2>?",
            "<@U2>'s patch broke it",
            "<@U2> said it is 8081",
            "Yes, <@U2> is right, change it",
            "fix it",
        ] {
            assert_eq!(addressees(text), [""; 0], "{text}");
        }
    }

    #[test]
    fn an_aside_lasts_until_the_agent_takes_part_again() {
        let is_aside = |earlier: &[(&str, &str)], author| {
            let message = |(user, text): &(&str, &str)| Message {
                user: Some((*user).to_owned()),
                text: (*text).to_owned(),
                ..Message::default()
            };
            continues_aside(&Vec::from_iter(earlier.iter().map(message)), author, "U0")
        };
        let called = ("U1", "<@U2> can you look?");
        assert!(is_aside(&[called], "U2") && !is_aside(&[called], "U1"));
        assert!(is_aside(&[called, ("U2", "Fine by me.")], "U1"));
        assert!(!is_aside(&[called, ("U2", "<@U0> fix it")], "U2"));
        assert!(!is_aside(&[called, ("U0", "Done.")], "U2"));
        assert!(!is_aside(&[("U1", "Fix it.")], "U2"));
    }
}
