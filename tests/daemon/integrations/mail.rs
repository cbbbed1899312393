//! Mail, as a trigger, a destination and a tool, against real servers.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::assert_has;
use crate::support::mail::{MailServers, PASSES_DMARC, PASSWORD};
use crate::support::model::says;
use crate::support::oversized::{DEEP, longest_run};
use crate::support::{Signal, World, wait_until};

const ON_MAIL: &str = "model = 'main'\n[[on.mail]]\nmailbox = 'desk'\nfrom = ['@ACME.test']\n";

fn from(sender: &str) -> String {
    format!("{PASSES_DMARC}|From: Somebody <{sender}>")
}

fn message_id(mail: &str) -> &str {
    mail.lines()
        .find_map(|line| line.strip_prefix("Message-ID: "))
        .unwrap()
}

async fn start(world: &mut World) {
    world.start().await;
    wait_until("the mailbox", async || world.get("/readyz").await.0 == 200).await;
}

#[tokio::test]
#[ignore = "needs root, Dovecot and aiosmtpd; CI runs it"]
async fn listed_people_are_answered_in_their_thread_and_nobody_else_is() {
    let mut world = World::new().await;
    world.model.echoes();
    let mut servers = MailServers::start_for(&mut world, "password").await;
    world.agent(&format!("{ON_MAIL}runs_per_hour = 2"));
    servers.receive(
        "old",
        &from("ops@acme.test"),
        "From before the first start.",
    );
    start(&mut world).await;

    let ops = from("ops@acme.test");
    for (id, headers) in [
        (
            "stranger",
            "Authentication-Results: mx.acme.test; dmarc=pass header.from=else.test|From: a@else.test"
                .to_owned(),
        ),
        ("unchecked", "From: ops@acme.test".to_owned()),
        (
            "forged",
            format!("Authentication-Results: mx.acme.test; dmarc=fail|{ops}"),
        ),
        (
            "self-certified",
            "Authentication-Results: mx.else.test; dmarc=pass|From: ops@acme.test".to_owned(),
        ),
        ("two-senders", format!("{ops}|From: b@acme.test")),
        ("away", format!("{ops}|Auto-Submitted: auto-replied")),
        ("list", format!("{ops}|List-Id: <all.acme.test>")),
        ("bounce", format!("Return-Path: <>|{ops}")),
        ("ourselves", from("Agent@acme.test")),
    ] {
        servers.receive(id, &headers, "Do it.");
    }
    servers.receive(
        "first",
        &format!("{ops}|Reply-To: thief@else.test|Auto-Submitted: no"),
        "How is the build?",
    );
    let reply = servers.next_sent().await;
    assert_has!(
        reply,
        "X-Envelope-To: ops@acme.test\r\n",
        "Subject: Re: first",
        "In-Reply-To: <first@acme.test>"
    );
    assert_has!(
        reply,
        "Auto-Submitted: auto-replied",
        "X-Auto-Response-Suppress: All",
        "Answer to: How is the build?"
    );

    servers.receive(
        "second",
        &format!("{ops}|In-Reply-To: {}", message_id(&reply)),
        "And the tests?",
    );
    assert_has!(
        servers.next_sent().await,
        format!("References: {} <second@acme.test>", message_id(&reply))
    );
    assert_eq!(world.model.calls()[1].user_messages[0], "How is the build?");

    servers.receive("third", &ops, "Past the limit.");
    servers.receive("fourth", &from("dev@acme.test"), "Somebody else.");
    assert_has!(servers.next_sent().await, "Subject: Re: fourth");
    world.settle().await;
    assert_eq!(world.runs().await.len(), 4);
    assert_eq!(servers.untaken(), 0);
    assert!(!servers.is_any_seen());
    assert_has!(world.json(&["dlq", "list"]).await[0], "runs_per_hour");
    world.finish().await;
}

#[tokio::test]
#[ignore = "needs root, Dovecot and aiosmtpd; CI runs it"]
async fn the_cursor_survives_a_restart_and_a_renumbering() {
    let mut world = World::new().await;
    world.shorten_lease();
    world.model.echoes();
    let mut servers = MailServers::start_for(&mut world, "password").await;
    world.agent(ON_MAIL);
    start(&mut world).await;
    for (id, renumbers) in [("while-down", false), ("while-restored", true)] {
        world.stop(Signal::KILL).await;
        if renumbers {
            servers.renumber();
        }
        servers.receive(id, &from("ops@acme.test"), "Hello.");
        start(&mut world).await;
        assert_has!(servers.next_sent().await, format!("Subject: Re: {id}"));
        world.settle().await;
    }
    assert_eq!(world.runs().await.len(), 2);
    assert_eq!(servers.untaken(), 0);
    world.finish().await;
}

#[tokio::test]
#[ignore = "needs root, Dovecot and aiosmtpd; CI runs it"]
async fn a_briefing_goes_by_mail_and_a_reply_continues_it() {
    let mut world = World::new().await;
    world.model.echoes();
    world.model.passes_rubric();
    let mut servers = MailServers::start_for(&mut world, "password").await;
    world.agent(&format!("{ON_MAIL}keywords = ['help']\n[[on.schedule]]\ncron = '0 8 1 1 *'\ntask = 'Brief us.'\nto = {{ mail = 'team@acme.test' }}"));
    start(&mut world).await;
    world.cli(&["schedules", "fire", "docs"]).await;
    let briefing = servers.next_sent().await;
    assert_has!(
        briefing,
        "X-Envelope-To: team@acme.test",
        "Auto-Submitted: auto-generated",
        "Subject: docs: "
    );
    world.settle().await;
    servers.receive(
        "why",
        &format!(
            "{}|References: {}",
            from("ops@acme.test"),
            message_id(&briefing)
        ),
        "Why?",
    );
    assert_has!(servers.next_sent().await, "Answer to: Why?");
    assert_has!(world.model.calls()[1].body, "Answer to: Brief us.");

    // Another reader of the briefing is shown neither that mail nor its answer.
    let headers = format!(
        "{}|References: {}",
        from("dev@acme.test"),
        message_id(&briefing)
    );
    servers.receive("how", &headers, "How?");
    assert_has!(servers.next_sent().await, "Answer to: How?");
    let prompt = world.model.calls()[2].body.to_string();
    assert!(
        prompt.contains("Answer to: Brief us.") && !prompt.contains("Why?"),
        "{prompt}"
    );

    assert_has!(
        world.cli(&["doctor"]).await.stdout,
        "imap desk: INBOX can be read",
        "dmarc desk: recent mail was checked by",
        "smtp desk: it takes our login"
    );
    world.configure("mailboxes.desk.authserv_id = 'mx.wrong.test'");
    assert_has!(
        world.cli(&["doctor"]).await.stdout,
        "the newest starts with \"mx.acme.test\""
    );
    world.finish().await;
}

/// Has the running daemon answer a mail, and checks that the answer does not show `token`.
async fn expect_answer(servers: &mut MailServers, id: &str, token: &str) {
    servers.receive(id, &from("ops@acme.test"), &format!("Is {token} ours?"));
    assert_has!(
        servers.next_sent().await,
        format!("Subject: Re: {id}"),
        "Is [redacted] ours?"
    );
}

#[tokio::test]
#[ignore = "needs root, Dovecot and aiosmtpd; CI runs it"]
async fn an_expired_token_is_read_again_from_its_file_or_command() {
    for secret in ["{ file = 'token' }", "{ command = ['cat', 'token'] }"] {
        let mut world = World::new().await;
        world.model.echoes();
        let mut servers = MailServers::start_for(&mut world, "oauth_token").await;
        world.configure(&format!("mailboxes.desk.oauth_token = {secret}"));
        world.write("token", PASSWORD);
        world.agent(ON_MAIL);
        start(&mut world).await;
        expect_answer(&mut servers, "first", PASSWORD).await;

        servers.accept_only("the-second-token");
        world.write("token", "the-second-token");
        servers.receive("second", &from("ops@acme.test"), "Hello.");
        assert_has!(servers.next_sent().await, "Subject: Re: second");
        expect_answer(&mut servers, "third", "the-second-token").await;
        world.finish().await;
    }
}

#[tokio::test]
#[ignore = "needs root, Dovecot and aiosmtpd; CI runs it"]
async fn a_refresh_token_keeps_a_mailbox_working_through_rotation_and_a_restart() {
    let mut world = World::new().await;
    world.model.echoes();
    let mut servers = MailServers::start_for(&mut world, "password").await;
    let provider = servers.use_refresh_token(&mut world).await;
    provider.grant().rotates = true;
    world.agent(ON_MAIL);
    start(&mut world).await;
    expect_answer(&mut servers, "first", "access-token-1").await;
    assert_eq!(provider.grant().issued, 1, "IMAP and SMTP share a token");

    // The token is revoked before its time, which the daemon learns from the SMTP server.
    servers.accept_only("nothing");
    expect_answer(&mut servers, "second", "1//refresh+1").await;
    assert_eq!(provider.grant().issued, 2);

    world.settle().await;
    world.stop(Signal::TERM).await;
    start(&mut world).await;
    expect_answer(&mut servers, "third", "access-token-3").await;
    assert_eq!(world.read("refresh.token"), "1//refresh+0");
    world.finish().await;
}

#[tokio::test]
#[ignore = "needs root, Dovecot and aiosmtpd; CI runs it"]
async fn a_token_that_imap_refuses_is_refreshed_within_the_same_search() {
    let mut world = World::new().await;
    let servers = MailServers::start_for(&mut world, "password").await;
    let provider = servers.use_refresh_token(&mut world).await;
    world.agent("model = 'main'\nmailboxes = ['desk']");
    world.start().await;
    for issued in [1, 2] {
        servers.accept_only("nothing");
        let (found, _) = world.call_tool("mail_search", json!({})).await;
        assert_eq!(found["problems"], json!([]));
        assert_eq!(provider.grant().issued, issued);
    }
    world.finish().await;
}

#[tokio::test]
#[ignore = "needs root, Dovecot and aiosmtpd; CI runs it"]
async fn doctor_says_what_cures_a_refused_refresh() {
    let mut world = World::new().await;
    world.model.echoes();
    world.model.passes_rubric();
    let servers = MailServers::start_for(&mut world, "password").await;
    let provider = servers.use_refresh_token(&mut world).await;
    world.configure("mailboxes.desk.dmarc = false");
    world.agent(ON_MAIL);
    provider.grant().rotates = true;
    provider.grant().expires_in = 0;
    let works = "smtp desk: it takes our login";
    assert_has!(world.cli(&["doctor"]).await.stdout, works);
    assert_eq!(provider.grant().issued, 2, "an expired token is not used");

    provider.grant().refresh_token = "1//signed-in-again".to_owned();
    assert_has!(
        world.cli(&["doctor"]).await.stdout,
        "invalid_grant: [redacted] has been revoked",
        "Sign in again"
    );
    world.write("refresh.token", "1//signed-in-again");
    assert_has!(world.cli(&["doctor"]).await.stdout, works);

    world.configure("mailboxes.desk.oauth.client_secret = 'another-secret'");
    assert_has!(
        world.cli(&["doctor"]).await.stdout,
        "Check `client_id` and `client_secret`"
    );
}

#[tokio::test]
#[ignore = "needs root, Dovecot and aiosmtpd; CI runs it"]
async fn a_mailbox_is_opened_once_its_token_endpoint_is_back() {
    let mut world = World::new().await;
    world.model.echoes();
    let mut servers = MailServers::start_for(&mut world, "password").await;
    let provider = servers.use_refresh_token(&mut world).await;
    provider.grant().is_down = true;
    world.agent(ON_MAIL);
    world.start().await;
    world.until_logged("token endpoint answered 503").await;
    provider.grant().is_down = false;
    wait_until("the mailbox", async || world.get("/readyz").await.0 == 200).await;
    expect_answer(&mut servers, "first", "access-token-1").await;
    world.finish().await;
}

#[tokio::test]
#[ignore = "needs root, Dovecot and aiosmtpd; CI runs it"]
async fn mail_is_searched_with_a_token_and_a_refused_login_is_a_named_gap() {
    let mut world = World::new().await;
    let servers = MailServers::start_for(&mut world, "oauth_token").await;
    world.agent("model = 'main'\nmailboxes = ['desk']");
    servers.receive(
        "invoice",
        "From: shop@else.test|Content-Type: text/html; charset=utf-8",
        "<p>Pay f\u{fc}r \"it\"</p>",
    );
    servers.receive("lunch", "From: ops@acme.test", "Noon?");
    for (arguments, expected) in [
        (
            json!({ "since": "2020-01-01T00:00:00Z" }),
            vec!["lunch", "invoice"],
        ),
        (
            json!({ "text": "f\u{fc}r", "from": "shop" }),
            vec!["invoice"],
        ),
        (json!({ "subject": "x\"\r\nA1 LOGOUT" }), vec![]),
        (json!({ "since": "2999-01-01T00:00:00Z" }), vec![]),
    ] {
        let (found, reply) = world.call_tool("mail_search", arguments).await;
        let subjects: Vec<_> = found["messages"]
            .as_array()
            .unwrap()
            .iter()
            .map(|mail| &mail["subject"])
            .collect();
        assert_eq!(json!(subjects), json!(expected));
        assert_eq!(found["problems"], json!([]));
        assert_eq!(&*reply, "Done.");
    }
    world.configure("mailboxes.desk.oauth_token = 'an-expired-token'");
    assert_has!(
        world.call_tool("mail_search", json!({})).await.1,
        "the mailbox desk could not be read",
        "refused the login"
    );
}

#[tokio::test]
#[ignore = "needs root, Dovecot and aiosmtpd; CI runs it"]
async fn the_model_reads_what_a_client_shows() {
    let mut world = World::new().await;
    world.model.script([says("Done.")]);
    let mut servers = MailServers::start_for(&mut world, "password").await;
    world.agent(&format!("mailboxes = ['desk']\n{ON_MAIL}"));
    start(&mut world).await;
    servers.receive(
        "forwarded",
        &format!(
            "{}|Cc: Cy <cy@acme.test>|Content-Type: multipart/mixed; boundary=a",
            from("ops@acme.test")
        ),
        "--a|Content-Type: multipart/alternative; boundary=b||\
         --b|Content-Type: text/plain||UNSEEN plain part.|\
         --b|Content-Type: text/html; charset=utf-8||<style>.x { display: none }</style>\
         <p>Please fix\u{e0041} this.<span class=x>UNSEEN class.</span><!-- UNSEEN comment. -->\
         <p style='color:#fff'>UNSEEN white.</p><div>On 4 Jan 2027 at 09:00, Bob wrote:</div>\
         <blockquote>The export fails.</blockquote>|--b--|\
         --a|Content-Type: message/rfc822||From: Eve <eve@else.test>|Subject: Export||It is empty.|\
         --a|Content-Type: text/csv|Content-Disposition: attachment; filename=rows.csv||id,total|\
         --a|Content-Type: application/pdf; name=report.pdf||%PDF|--a--",
    );
    servers.next_sent().await;
    let call = world.model.calls().remove(0);
    let (request, context) = call
        .last_user_message()
        .split_once("\n\n<context>")
        .unwrap();
    assert_eq!(request, "Please fix this.");
    assert_has!(context, "other people's words");
    let (found, _) = world.call_tool("mail_search", json!({})).await;
    assert_eq!(found["messages"][0]["text"], request);
    for shown in [context.to_owned(), found.to_string()] {
        assert_has!(
            shown,
            r#""cc":"Cy <cy@acme.test>""#,
            r#""quoted_from_others":"On 4 Jan 2027 at 09:00, Bob wrote:\n> The export fails.""#,
            r"From: Eve <eve@else.test>\nSubject: Export\n\nIt is empty.",
            r#"{"name":"rows.csv","text":"id,total"}"#,
            r#""attachments_not_read":["report.pdf"]"#,
            "text that a reader would not see was left out"
        );
        assert!(!shown.contains("UNSEEN"), "{shown}");
    }
    world.finish().await;
}

#[tokio::test]
async fn a_trigger_needs_the_name_of_the_server_whose_verdict_counts() {
    let mut world = World::new().await;
    world.configure(
        "mailboxes.desk = { address = 'agent@acme.test', password = 'a-long-password', imap = 'imap://127.0.0.1', smtp = 'smtp://127.0.0.1' }",
    );
    world.agent(ON_MAIL);
    let refused = world.cli(&["check"]).await;
    assert_ne!(refused.code, Some(0));
    assert_has!(
        refused.stdout + &refused.stderr,
        "needs `authserv_id` under [mailboxes.desk]"
    );
    world.configure("mailboxes.desk.authserv_id = 'mx.acme.test'");
    assert_eq!(world.cli(&["check"]).await.code, Some(0));
}

#[tokio::test]
#[ignore = "needs root, Dovecot and aiosmtpd; CI runs it"]
async fn mail_that_is_too_deep_or_too_large() {
    let mut world = World::new().await;
    let mut servers = MailServers::start_for(&mut world, "password").await;
    world.agent("model = 'main'\n[[on.mail]]\nmailbox = 'desk'\nfrom = ['@acme.test']");
    world.model.script([says("Done.")]);
    world.start_capped().await;
    wait_until("the mailbox", async || world.get("/readyz").await.0 == 200).await;

    let from = format!("{PASSES_DMARC}|From: ops@acme.test");
    let part = |level: usize| {
        format!(
            "--{level}.|Content-Type: multipart/mixed; boundary={}.||",
            level + 1
        )
    };
    let enclosed = "Content-Type: message/rfc822||".repeat(DEEP);
    let page = "<div>".repeat(DEEP);
    let encoded = "message/rfc822|Content-Transfer-Encoding: base64";
    let base64 = |mail: &str| BASE64_STANDARD.encode(format!("{mail}A: b\n\nText."));
    let siblings = "--a\nContent-Type: message/rfc822\n\nA: b\n\nText.\n".repeat(DEEP / 10);
    // These need not be answered, but each is parsed before its sender is known.
    for (id, kind, body) in [
        (
            "parts",
            "multipart/mixed; boundary=0.",
            (0..DEEP / 5).map(part).collect(),
        ),
        ("enclosed", "message/rfc822", enclosed),
        ("page", "text/html", page),
        (
            "encoded-deep",
            encoded,
            base64(&"Content-Type: message/rfc822\n\n".repeat(DEEP / 5)),
        ),
        (
            "encoded-wide",
            encoded,
            base64(&format!(
                "Content-Type: multipart/mixed; boundary=a\n\n{siblings}--a--"
            )),
        ),
    ] {
        servers.receive(
            id,
            &format!("From: stranger@else.test|Content-Type: {kind}"),
            &body,
        );
    }
    let references: String = (0..30)
        .map(|number| format!(" <{number}@earlier.test>"))
        .collect();
    servers.receive(
        "large",
        &format!("{from}|References:{references}"),
        &"X".repeat(2 << 20),
    );
    assert_eq!(
        servers.next_sent().await.matches("@earlier.test").count(),
        20
    );
    assert_eq!(longest_run('X', &world.model.calls()[0].body), 40_000);
    world.finish().await;
}
