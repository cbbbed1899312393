//! A real Dovecot and a real SMTP listener, both behind TLS. Dovecot needs root, to become `nobody`.

mod oauth;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use self::oauth::TokenEndpoint;
use super::{Signal, World, eventually, free_address, kill};

pub const PASSWORD: &str = "mail-password-0123";
/// The header by which the receiving server says that a mail is really from `acme.test`.
pub const PASSES_DMARC: &str =
    "Authentication-Results: mx.acme.test; spf=pass; dmarc=pass header.from=acme.test";
const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests");

pub struct MailServers {
    dovecot: Child,
    _smtp: Child,
    folder: tempfile::TempDir,
    taken: usize,
}

impl MailServers {
    /// Starts them, and gives `world` the mailbox `desk`. `login` is the key that holds the secret.
    pub async fn start_for(world: &mut World, login: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for part in ["", "mail", "mail/new", "mail/cur", "mail/tmp", "sent"] {
            fs::create_dir_all(folder.path().join(part)).unwrap();
            fs::set_permissions(folder.path().join(part), fs::Permissions::from_mode(0o777))
                .unwrap();
        }
        let [ca, cert, key] =
            ["ca", "cert", "key"].map(|name| format!("{TESTS}/fixtures/test-only-nats-{name}.pem"));
        let home = folder.path().display();
        fs::write(folder.path().join("accepted"), PASSWORD).unwrap();
        // Dovecot hands this program the user and the password on descriptor 3, each ended by a zero byte.
        let check = format!(
            "[ \"$(tr '\\0' '\\n' <&3 | sed -n 2p)\" = \"$(cat {home}/accepted)\" ] || exit 1\nexec \"$@\"\n"
        );
        fs::write(folder.path().join("check"), check).unwrap();
        let port = free_address().port();
        let config = format!(
            "base_dir = {home}/run\nstate_dir = {home}/state\nlog_path = {home}/log\nprotocols = imap\nlisten = 127.0.0.1\n\
             ssl = required\nssl_cert = <{cert}\nssl_key = <{key}\nauth_mechanisms = plain xoauth2\n\
             mail_location = maildir:{home}/mail\n\
             passdb {{\ndriver = checkpassword\nargs = /bin/sh {home}/check\n}}\nauth_failure_delay = 0\n\
             userdb {{\ndriver = static\nargs = uid=nobody gid=nogroup home={home}\n}}\n\
             service imap-login {{\nchroot =\ninet_listener imap {{\nport = 0\n}}\ninet_listener imaps {{\nport = {port}\n}}\n}}\n\
             service anvil {{\nchroot =\nunix_listener anvil-auth-penalty {{\nmode = 0\n}}\n}}\n"
        );
        fs::write(folder.path().join("conf"), config).unwrap();
        let dovecot = Command::new("/usr/sbin/dovecot")
            .args(["-F", "-c", &format!("{home}/conf")])
            .spawn();
        let mut smtp = Command::new("python3");
        smtp.args([
            &format!("{TESTS}/support/smtp_listener.py"),
            &format!("{home}/sent"),
            &cert,
            &key,
            &format!("{home}/accepted"),
        ]);
        let mut smtp = smtp
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let smtp_port = BufReader::new(smtp.stdout.take().unwrap())
            .lines()
            .next_line()
            .await
            .unwrap();
        world.configure(&format!(
            "mailboxes.desk = {{ address = 'agent@acme.test', {login} = '{PASSWORD}', ca = '{ca}', \
             authserv_id = 'mx.acme.test', \
             imap = 'imaps://127.0.0.1:{port}', smtp = 'smtp://127.0.0.1:{}' }}",
            smtp_port.expect("aiosmtpd is installed")
        ));
        let servers = Self {
            dovecot: dovecot.expect("dovecot-imapd is installed"),
            _smtp: smtp,
            folder,
            taken: 0,
        };
        eventually("Dovecot", async || {
            std::net::TcpStream::connect(("127.0.0.1", port)).ok()
        })
        .await;
        servers
    }

    /// Makes the mailbox log in with a refresh token, in place of its password.
    pub async fn use_refresh_token(&self, world: &mut World) -> TokenEndpoint {
        let mailbox = world.settings["mailboxes"]["desk"].as_table_mut().unwrap();
        mailbox.remove("password");
        TokenEndpoint::start_for(world, self.path("accepted")).await
    }

    /// Has both servers refuse every password or token but this one.
    pub fn accept_only(&self, secret: &str) {
        fs::write(self.path("accepted"), secret).unwrap();
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Puts a mail in the inbox. `headers` are separated by `|`, and `id` is both the message ID and the subject.
    pub fn receive(&self, id: &str, headers: &str, text: &str) {
        let now = chrono::Utc::now();
        let mail = format!(
            "{headers}|Message-ID: <{id}@acme.test>|Date: {}|Subject: {id}||{text}|",
            now.to_rfc2822()
        );
        let name = now.format("%s.M%6f.test");
        fs::write(self.path("mail/tmp/next"), mail.replace('|', "\r\n")).unwrap();
        fs::rename(
            self.path("mail/tmp/next"),
            self.path(&format!("mail/new/{name}")),
        )
        .unwrap();
    }

    /// Gives the folder a new `UIDVALIDITY`, as a restore from a backup does.
    pub fn renumber(&self) {
        for file in fs::read_dir(self.path("mail")).unwrap().flatten() {
            let name = file.file_name().into_string().unwrap();
            if name.starts_with("dovecot") && !name.starts_with("dovecot-uidvalidity") {
                fs::remove_file(file.path()).unwrap();
            }
        }
    }

    pub fn is_any_seen(&self) -> bool {
        fs::read_dir(self.path("mail/cur"))
            .unwrap()
            .flatten()
            .any(|file| file.file_name().to_string_lossy().ends_with('S'))
    }

    /// Takes the next mail that the daemon sent, with its lines unfolded. Any that is left at the end fails the test.
    pub async fn next_sent(&mut self) -> String {
        self.taken += 1;
        let mail = eventually("a mail", async || {
            fs::read_to_string(self.path(&format!("sent/{}.eml", self.taken))).ok()
        });
        mail.await.replace("\r\n ", " ").replace("=\r\n", "")
    }

    pub fn untaken(&self) -> usize {
        fs::read_dir(self.path("sent")).unwrap().count() - self.taken
    }
}

impl Drop for MailServers {
    fn drop(&mut self) {
        // Dovecot ends its children only if it is asked to stop, so it must not be killed.
        if let Some(pid) = self.dovecot.id() {
            kill(pid, Signal::TERM);
        }
        if std::thread::panicking() {
            eprintln!(
                "{}",
                fs::read_to_string(self.path("log")).unwrap_or_default()
            );
            return;
        }
        assert_eq!(
            self.untaken(),
            0,
            "the daemon sent mail that the test did not take"
        );
    }
}
