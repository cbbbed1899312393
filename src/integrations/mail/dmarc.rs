//! Reads the verdict that our own mail server wrote in `Authentication-Results`.

/// Returns whether `results` was written by `authserv_id`, and says that DMARC passed for `domain`.
pub fn passes(results: &str, authserv_id: &str, domain: &str) -> bool {
    if !server_name(results).eq_ignore_ascii_case(authserv_id.trim()) {
        return false;
    }
    let plain = without_comments_and_quotes(results).to_lowercase();
    let domain = domain.to_lowercase();
    let verdicts: Vec<&str> = plain
        .split(';')
        .filter(|clause| clause.trim_start().starts_with("dmarc="))
        .collect();
    !verdicts.is_empty() && verdicts.iter().all(|verdict| is_pass(verdict, &domain))
}

/// Returns the name with which `results` starts. It is empty if a result comes first, as in Microsoft 365's headers.
pub fn server_name(results: &str) -> String {
    let plain = without_comments_and_quotes(results);
    let first_clause = plain.split(';').next().unwrap_or_default();
    match first_clause.split_whitespace().next() {
        Some(name) if !name.contains('=') => name.to_owned(),
        _ => String::new(),
    }
}

fn is_pass(verdict: &str, domain: &str) -> bool {
    let mut words = verdict.split_whitespace();
    if words.next() != Some("dmarc=pass") {
        return false;
    }
    words
        .filter_map(|word| word.strip_prefix("header.from="))
        .all(|checked_domain| is_within(domain, checked_domain))
}

/// Gmail names the domain whose policy it used, which may be a parent of the sender's.
fn is_within(domain: &str, parent: &str) -> bool {
    domain == parent || (parent.contains('.') && domain.ends_with(&format!(".{parent}")))
}

/// Comments and quoted text can come from the sender, so they are removed. Each leaves a character behind, so that
/// the pieces around it cannot join into a word.
fn without_comments_and_quotes(text: &str) -> String {
    let mut plain = String::new();
    let mut comment_depth = 0usize;
    let mut is_quoted = false;
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        if comment_depth == 0 && !is_quoted {
            plain.push(if character == '(' { ' ' } else { character });
        }
        match character {
            '\\' => {
                // The escaped character has no meaning of its own.
                characters.next();
            }
            '"' if comment_depth == 0 => is_quoted = !is_quoted,
            '(' if !is_quoted => comment_depth += 1,
            ')' if !is_quoted => comment_depth = comment_depth.saturating_sub(1),
            _ => {}
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_servers_own_verdict_on_the_senders_domain_counts() {
        let passes = |results| super::passes(results, "mx.test", "eu.acme.test");
        assert!(passes(
            "mx.test;\r\n spf=pass (ok; really) smtp.mailfrom=a@b; DMARC=Pass (p=REJECT) header.from=acme.test"
        ));
        let unnamed = "spf=pass smtp.mailfrom=acme.test; dmarc=pass action=none header.from=eu.acme.test;compauth=pass";
        assert!(super::passes(unnamed, "", "eu.acme.test"));
        for forged in [
            "mx.test; dmarc=fail header.from=acme.test",
            "mx.test; dmarc=pass header.from=cme.test",
            "mx.test; spf=pass smtp.mailfrom=\"; dmarc=pass \"@evil.test",
            "mx.test; spf=pass (of; dmarc=pass ) smtp.helo=dmarc=pass",
            "mx.test; spf=none smtp.helo=x;dmarc=pass; dmarc=fail",
            "mx.test; dmarc=pa)ss",
            "mx.test; dmarc=pa(x)ss",
            "mx.test; dmarc=pa\"x\"ss",
            "mx.test; dmarc=pa\\xss",
            "mx.test; dmarc=pass header.from=ac(x)me.test",
            "evil.test; dmarc=pass",
            unnamed,
            "",
        ] {
            assert!(!passes(forged), "{forged}");
        }
        assert!(!super::passes("evil.test; dmarc=pass", "", "acme.test"));
    }
}
