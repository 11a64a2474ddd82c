//! Folders that are built once and then shared by every test process of a user.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// The folder called `name`, which `fill` fills if it is not there yet.
pub(crate) fn folder(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    folder_under(&user_cache()?.join("ottla-rig"), name, fill)
}

fn user_cache() -> Result<PathBuf> {
    env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("found no cache folder: set HOME or XDG_CACHE_HOME")
}

fn folder_under(
    root: &Path,
    name: &str,
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let finished = root.join(name);
    if finished.exists() {
        return Ok(finished);
    }
    fs::create_dir_all(root).with_context(|| format!("cannot create {}", root.display()))?;

    // One lock for all folders: two Mavens can corrupt the local repository that they share.
    let lock = File::create(root.join("lock"))?;
    lock.lock()?;
    if finished.exists() {
        return Ok(finished);
    }

    let unfinished = root.join("unfinished");
    if unfinished.exists() {
        fs::remove_dir_all(&unfinished)?;
    }
    fs::create_dir(&unfinished)?;
    fill(&unfinished)?;
    fs::rename(&unfinished, &finished)?;
    Ok(finished)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::thread;
    use std::time::Duration;

    use anyhow::bail;

    use super::*;

    #[test]
    fn callers_that_race_fill_a_folder_once() -> Result<()> {
        let root = tempfile::tempdir()?;
        let fills = AtomicUsize::new(0);
        let fill_slowly = |_: &Path| {
            fills.fetch_add(1, Ordering::SeqCst);
            thread::sleep(Duration::from_millis(50));
            Ok(())
        };
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| folder_under(root.path(), "jars", fill_slowly).unwrap());
            }
        });
        assert_eq!(fills.into_inner(), 1);
        Ok(())
    }

    #[test]
    fn a_failed_fill_leaves_nothing_to_the_next() -> Result<()> {
        let root = tempfile::tempdir()?;
        let failed = folder_under(root.path(), "jars", |folder| {
            fs::write(folder.join("half.jar"), "")?;
            bail!("interrupted")
        });
        assert!(failed.is_err());
        let folder = folder_under(root.path(), "jars", |_| Ok(()))?;
        assert_eq!(fs::read_dir(folder)?.count(), 0);
        Ok(())
    }
}
