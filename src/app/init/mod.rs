//! Writes a first configuration: the settings, the chosen agents, a file for secrets, and the apps' manifests.

mod add;
mod answers;
mod files;
mod manifests;

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

pub use answers::Options;
use anyhow::{Context, ensure};
use files::{ENV_FILE, Files};
pub use files::{shipped_agent, stand_in_git};
use ratchetd_core::text::{join, numbered};

use super::terminal::Terminal;
use crate::config::Config;

/// Writes every file or none.
pub fn run(path: &Path, options: Options) -> anyhow::Result<()> {
    let path = &std::path::absolute(path)?;
    let (folder, name) = path
        .parent()
        .zip(path.file_name())
        .context("--config must name a file")?;
    if path.symlink_metadata().is_ok() {
        return add::run(path, folder, options);
    }
    let answers = options.complete()?;
    let mut files = files::all(&answers, name.as_ref(), folder)?;

    // Tried aside first, so that a bad answer leaves nothing behind, and the manifests follow from what was read.
    let trial = tempfile::tempdir()?;
    write(trial.path(), &files)?;
    let config = Config::load(&trial.path().join(name)).map_err(|problems| {
        anyhow::anyhow!(
            "nothing was written:\n{}",
            problems
                .to_string()
                .replace(&format!("{}/", trial.path().display()), "")
        )
    })?;
    let manifests = manifests::all(&config, &answers.public_url);
    files.extend(manifests::files(&manifests));
    refuse_to_overwrite(files.keys().map(|name| folder.join(name)))?;
    write(folder, &files).with_context(|| {
        format!(
            "cannot write in {}; choose another folder with --config",
            folder.display()
        )
    })?;

    if !files.contains_key(Path::new(".gitignore")) {
        Terminal::default().warn(format!(
            "add {ENV_FILE}, data and *.pem to your .gitignore: they hold secrets"
        ));
    }
    let steps = match answers.stand_ins {
        Some(_) => vec!["Start the stand-ins: `ratchetd stand-ins`.".to_owned()],
        None => manifests::steps(&manifests, &files)
            .chain([format!("Fill in {ENV_FILE}.")])
            .collect(),
    };
    let steps = steps
        .into_iter()
        .chain(["Try it all with `ratchetd doctor`, and then `ratchetd serve`.".to_owned()]);
    let steps = numbered(&Vec::from_iter(steps));
    let names = join(files.keys().map(|name| name.display()), "\n  ");
    Terminal::default().say(format!(
        "Wrote, in {}:\n  {names}\n\nNext:\n{steps}",
        folder.display()
    ));
    Ok(())
}

fn refuse_to_overwrite(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> anyhow::Result<()> {
    let taken = paths
        .into_iter()
        .filter(|path| path.as_ref().symlink_metadata().is_ok());
    let taken = join(taken.map(|path| path.as_ref().display().to_string()), ", ");
    ensure!(
        taken.is_empty(),
        "nothing was written, because this exists already: {taken}; move it, or use an empty folder"
    );
    Ok(())
}

fn write(folder: &Path, files: &Files) -> std::io::Result<()> {
    files.iter().try_for_each(|(name, content)| {
        let (path, mode) = (
            folder.join(name),
            if name == ENV_FILE { 0o600 } else { 0o666 },
        );
        std::fs::create_dir_all(path.parent().unwrap_or(folder))?;
        std::fs::File::options()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(path)?
            .write_all(content.as_bytes())
    })
}
