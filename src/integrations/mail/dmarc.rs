//! Reads the verdict that our own mail server wrote in `Authentication-Results`.

/// Whether `results` says that DMARC passed for `domain`. Comments and quoted text can come from the sender.
pub fn passes(results: &str, authserv_id: &str, domain: &str) -> bool {
    let plain = without_comments_and_quotes(results).to_lowercase();
    let clauses: Vec<Vec<&str>> = plain
        .split(';')
        .map(|clause| clause.split_whitespace().collect())
        .collect();
    let is_ours = server_name(results).eq_ignore_ascii_case(authserv_id.trim());
    let is_pass = |clause: &&Vec<&str>| {
        let mut checked = clause
            .iter()
            .filter_map(|word| word.strip_prefix("header.from="));
        clause[0] == "dmarc=pass"
            && checked.all(|checked| is_within(&domain.to_lowercase(), checked))
    };
    let mut verdicts = clauses
        .iter()
        .filter(|clause| {
            clause
                .first()
                .is_some_and(|word| word.starts_with("dmarc="))
        })
        .peekable();
    is_ours && verdicts.peek().is_some() && verdicts.all(|clause| is_pass(&clause))
}

/// The name with which `results` starts. It is empty if a result comes first, as in Microsoft 365's headers.
pub fn server_name(results: &str) -> String {
    let plain = without_comments_and_quotes(results);
    let first_clause = plain.split(';').next().unwrap_or_default();
    let name = first_clause.split_whitespace().next();
    name.filter(|name| !name.contains('='))
        .unwrap_or_default()
        .to_owned()
}

/// Gmail names the domain whose policy it used, which may be a parent of the sender's.
fn is_within(domain: &str, parent: &str) -> bool {
    domain == parent || (parent.contains('.') && domain.ends_with(&format!(".{parent}")))
}

/// What is taken out leaves a mark, so that the pieces around it cannot join into a word.
fn without_comments_and_quotes(text: &str) -> String {
    let (mut plain, mut depth, mut is_quoted, mut letters) =
        (String::new(), 0usize, false, text.chars());
    while let Some(letter) = letters.next() {
        if depth == 0 && !is_quoted {
            plain.push(if letter == '(' { ' ' } else { letter });
        }
        match letter {
            '\\' => drop(letters.next()),
            '"' if depth == 0 => is_quoted = !is_quoted,
            '(' if !is_quoted => depth += 1,
            ')' if !is_quoted => depth = depth.saturating_sub(1),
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
